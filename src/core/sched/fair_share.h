#pragma once

#include <map>

#include "core/sched/books.h"

namespace stoker::sched {

// Its weight, less for what it has lately borrowed beyond its part.
double tempered_weight(const Books& books, const Account& account, Time now);

// A tenant's quota and its part of what is lent, as far as it wants them.
//
// History changes these all the time, and work that never ends must not change hands as it does. So history
// alone evicts nothing: a tenant may reclaim up to the smaller figure, and gives back down to the larger.
struct FairShare {
  MilliGpu by_weight;
  MilliGpu tempered;

  MilliGpu may_reclaim() const { return std::min(by_weight, tempered); }
  MilliGpu may_keep() const { return std::max(by_weight, tempered); }
};

// For the tenants that want GPUs.
using FairShares = std::map<TenantId, FairShare>;
FairShares fair_shares(const Books& books, Time now);

}  // namespace stoker::sched
