#pragma once

#include <map>
#include <optional>
#include <vector>

#include "core/sched/books.h"

namespace stoker::sched {

// A run that may be taken out of the way. Of two sets of them, the better has the milder worst cause, then
// the lower worst severity, then the smaller sum of losses.
struct Candidate {
  Run* run = nullptr;
  std::optional<Cause> cause;  // none: it need not be evicted
  double severity = 0;
  double loss = 0;
  std::optional<Time> safe_until;  // it cannot go just yet
};

struct Candidates {
  std::vector<Candidate> list;

  // How far each tenant is over its fair share. Borrowed work is taken from the furthest first.
  std::map<TenantId, MilliGpu> excess;
  bool only_excess = false;  // and only while its tenant is still over
};

struct Room {
  Layout layout;
  std::vector<Candidate> victims;
};

// The least that must go for this work to fit both the nodes and the allowance: no victim could stay.
// Nothing, if it would not fit with them all gone. It leaves the books as they were.
std::optional<Room> find_room(Books& books, const Entry& entry, const Allowance& allowance,
                              const Candidates& candidates);

}  // namespace stoker::sched
