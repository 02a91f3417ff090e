#pragma once

#include <array>
#include <cstdint>

namespace stoker::shim {

template <typename Handle>
std::uint64_t key_of(Handle* handle) {
  return reinterpret_cast<std::uintptr_t>(handle);
}

// A hash table of entries that carry their own `key` and `next`. So an entry can be made before the driver is
// asked for memory, and noting that memory afterwards cannot fail. It takes no lock, and a key may repeat.
template <typename Entry, int Bits = 12>
class Table {
 public:
  void put(Entry* entry) {
    entry->next = bucket(entry->key);
    bucket(entry->key) = entry;
  }

  Entry* find(std::uint64_t key) { return *link_to(key); }

  Entry* take(std::uint64_t key) {
    Entry** link = link_to(key);
    Entry* entry = *link;
    if (entry != nullptr) {
      *link = entry->next;
    }
    return entry;
  }

  // Visits all, and removes those for which `visit` is true, which it may free.
  template <typename Visit>
  void remove_if(Visit visit) {
    for (Entry*& first : buckets_) {
      for (Entry** link = &first; *link != nullptr;) {
        Entry* next = (*link)->next;
        if (visit(*link)) {
          *link = next;
        } else {
          link = &(*link)->next;
        }
      }
    }
  }

  template <typename Visit>
  void for_each(Visit visit) {
    remove_if([&](Entry* entry) {
      visit(*entry);
      return false;
    });
  }

 private:
  static constexpr std::uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;

  Entry*& bucket(std::uint64_t key) { return buckets_[key * kGoldenRatio >> (64 - Bits)]; }

  Entry** link_to(std::uint64_t key) {
    Entry** link = &bucket(key);
    while (*link != nullptr && (*link)->key != key) {
      link = &(*link)->next;
    }
    return link;
  }

  std::array<Entry*, 1U << Bits> buckets_{};
};

}  // namespace stoker::shim
