#pragma once

#include <cstddef>
#include <cstdint>
#include <random>
#include <utility>
#include <vector>

namespace stoker::sim {

// The same draws on every platform. The standard fixes its engines, but not its distributions or its shuffle.
class Random {
 public:
  explicit Random(std::uint64_t seed) : engine_(seed) {}

  // The remainder's bias is below one in 2^40 for any list that fits the limits.
  std::size_t below(std::size_t bound) { return engine_() % bound; }

  template <typename T>
  void shuffle(std::vector<T>& items) {
    for (std::size_t size = items.size(); size > 1; --size) {
      std::swap(items[size - 1], items[below(size)]);
    }
  }

 private:
  std::mt19937_64 engine_;
};

}  // namespace stoker::sim
