#include "core/sched/fair_order.h"

#include <algorithm>
#include <cmath>

#include "core/sched/fair_share.h"

namespace stoker::sched {
namespace {

// A gang whose GPUs have waited this long in all goes before other borrowers, one gang at a time.
constexpr Duration kOverdueGpuTime = 2h;

// Between borrowers, work that has waited this long counts as if its tenant had twice the weight, and so on.
constexpr Duration kWaitThatDoublesWeight = 4h;
constexpr double kMostDoublings = 5;

double amount_of(auto quantity) {
  return static_cast<double>(quantity.value);
}

}  // namespace

bool FairOrder::is_overdue(const Line& line) const {
  const Entry& entry = line.first();
  const std::chrono::duration<double> waited = now_ - entry.work.submitted;
  return entry.spans_nodes && waited * amount_of(entry.amount) / amount_of(kWholeGpu) >= kOverdueGpuTime;
}

FairOrder::Turn FairOrder::turn_of(const Line& line, bool may_be_overdue) const {
  const Entry& entry = line.first();
  const Account& account = books_.account_of(entry);
  Turn turn{.since = line.order.since, .serial = entry.serial};
  if (account.could_be_within_quota(entry)) {
    turn.footing = Footing::WithinQuota;
    turn.gpus = amount_of(account.committed()) / amount_of(account.quota());
  } else if (may_be_overdue && is_overdue(line)) {
    turn.footing = Footing::Overdue;
  } else {
    // Counting half of the next GPU lets weight and history tell between tenants that have borrowed none.
    const double weight = tempered_weight(books_, account, now_);
    const double next = amount_of(std::min(entry.amount, kWholeGpu)) / 2;
    turn.gpus = (amount_of(account.committed() - account.quota()) + next) / weight;
    const double doublings = std::chrono::duration<double>(now_ - line.order.since) / kWaitThatDoublesWeight;
    turn.gpus /= turn.gpus > 0 ? std::exp2(std::clamp(doublings, 0.0, kMostDoublings)) : 1;
    turn.cpus = amount_of(account.cpu()) / weight;
  }
  return turn;
}

Line* FairOrder::first_of(const std::vector<Line*>& lines) const {
  return lines.size() == 1
             ? lines.front()
             : std::ranges::min(lines, {}, [&](const Line* line) { return turn_of(*line, false); });
}

bool FairOrder::goes_before(const Line& line, const Line& holder, bool may_be_overdue) const {
  if (holder.first().work.tenant == line.first().work.tenant) {
    return line.order < holder.order;
  }
  return turn_of(line, may_be_overdue) < turn_of(holder, true);
}

bool FairOrder::is_ahead(const Line& line, const Line& holder) const {
  return &line == &holder || goes_before(line, holder, false);
}

bool FairOrder::takes_over(const Line& line, const Line& holder) const {
  return goes_before(line, holder, true);
}

}  // namespace stoker::sched
