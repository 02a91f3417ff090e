#include "shim/books.h"

#include "shim/families.h"

namespace stoker::shim {
namespace {

// Small allocations are packed into pages; larger ones get pages of their own.
constexpr std::uint64_t kAlignment = 512;
constexpr std::uint64_t kPage = 2 * kMebibyte;

struct Books {
  Table<Holding>& of(Kind kind) { return tables[static_cast<std::size_t>(kind)]; }

  Mutex mutex;
  std::array<Table<Holding>, static_cast<std::size_t>(Kind::Count)> tables;
};

}  // namespace

void keep(Kind kind, Holding* holding) {
  auto& books = per_process<Books>();
  const Lock lock(books.mutex);
  // The driver has reused the key, so what had it was freed in some way that we did not see.
  discard(books.of(kind).take(holding->key));
  books.of(kind).put(holding);
}

Holding* take(Kind kind, std::uint64_t key) {
  auto& books = per_process<Books>();
  const Lock lock(books.mutex);
  return books.of(kind).take(key);
}

void discard(Holding* holding) {
  if (holding != nullptr) {
    holding->charge.settle(0);
    std::free(holding);
  }
}

void discard_all_in(Context context) {
  auto& books = per_process<Books>();
  const Lock lock(books.mutex);
  books.of(Kind::Array).for_each([&](const Holding& array) {
    if (array.context == context) {
      unmap_array(array.key);
    }
  });
  for (Table<Holding>& table : books.tables) {
    table.remove_if([&](Holding* holding) {
      const bool inside = context != nullptr && holding->context == context;
      if (inside) {
        discard(holding);
      }
      return inside;
    });
  }
}

bool make_room(Charge& charge, std::uint64_t bytes) {
  if (charge.grow_to(bytes)) {
    return true;
  }
  trim_pools();
  trim_graph_memory();
  return charge.grow_to(bytes);
}

std::uint64_t footprint(std::uint64_t size) {
  return round_up(size, size < kPage / 2 ? kAlignment : kPage);
}

Holding* new_holding(Place place) {
  return make(Holding{.charge = {per_process<Share>().gpu_of(place.device)}, .context = place.context});
}

Status find_charged_place(Place& place) {
  const Status status = find_current_place(place);
  if (ok(status)) {
    notice_primary_context(place.device);
  }
  return status;
}

}  // namespace stoker::shim
