#pragma once

#include "base/result.h"
#include "core/sched/books.h"
#include "core/sched/explanation.h"
#include "core/sched/reservation.h"

// The scheduler's reasons, worked out when someone asks. They leave the books as they were.
namespace stoker::sched {

Result<> check_satisfiable(Books& books, const Work& work);
std::string summarise(Books& books, const Entry& entry);

Explanation explain(Books& books, const Entry& entry, const Reservations& reservations, Time now);

}  // namespace stoker::sched
