#pragma once

#include <cstdint>

#include "shim/driver.h"
#include "shim/share.h"
#include "shim/table.h"

// What this process holds, so that freeing it, or its context, gives back what it was charged.
namespace stoker::shim {

enum class Kind : std::uint8_t { Pointer, Array, Code, Graph, Context, GreenContext, Limit, Count };

struct Holding {
  Holding* next = nullptr;
  std::uint64_t key = 0;
  Charge charge;
  Context context = nullptr;  // that it ends with, if any
};

void keep(Kind kind, Holding* holding);
Holding* take(Kind kind, std::uint64_t key);  // null if it is not ours, such as imported memory
void discard(Holding* holding);
void discard_all_in(Context context);

// Like Charge::grow_to, but before refusing it returns what pools and graphs keep idle, as a full GPU would.
bool make_room(Charge& charge, std::uint64_t bytes);

// What the driver takes for an allocation of that size.
std::uint64_t footprint(std::uint64_t size);

// An empty holding on that device, or null.
Holding* new_holding(Place place);

// The current context, which is charged now if it was made behind the shim's back.
Status find_charged_place(Place& place);

// Reserves, then has `allocate(holding)` call the driver and set the key.
template <typename Allocate>
Status acquire(Kind kind, Place place, std::uint64_t bytes, Allocate allocate) {
  Holding* holding = new_holding(place);
  const Status status =
      holding != nullptr && make_room(holding->charge, bytes) ? allocate(*holding) : Status::OutOfMemory;
  if (ok(status)) {
    keep(kind, holding);
  } else {
    discard(holding);
  }
  return status;
}

template <typename Allocate>
Status acquire_here(Kind kind, std::uint64_t bytes, Allocate allocate) {
  Place place;
  const Status status = find_charged_place(place);
  return ok(status) ? acquire(kind, place, bytes, allocate) : status;
}

// The entry goes first, since another thread may get the same address as soon as the driver has it back.
template <typename Free>
Status release(Kind kind, std::uint64_t key, Free free) {
  Holding* holding = take(kind, key);
  const Status status = free();
  if (ok(status)) {
    discard(holding);
  } else if (holding != nullptr) {
    keep(kind, holding);
  }
  return status;
}

}  // namespace stoker::shim
