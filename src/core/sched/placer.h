#pragma once

#include <optional>

#include "core/sched/books.h"

namespace stoker::sched {

// The best place for all of its workers in the room that is free, within the allowance. It changes nothing.
std::optional<Layout> place(Books& books, const Entry& entry, const Allowance& allowance);

// The same, for work of several workers.
std::optional<Layout> place_gang(Books& books, const Entry& entry, const Allowance& allowance);

}  // namespace stoker::sched
