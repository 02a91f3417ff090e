#pragma once

#include "base/result.h"
#include "core/sched/books.h"
#include "core/sched/explanation.h"

// The scheduler's reasons, worked out when someone asks. They leave the books as they were.
namespace stoker::sched {

Result<> check_satisfiable(Books& books, const Work& work);
std::string summarise(Books& books, const Entry& entry);

// `holder` has the reservation, if any line has.
Explanation explain(Books& books, const Entry& entry, const Line* holder, Time now);

}  // namespace stoker::sched
