#include "core/sched/fair_share.h"

#include <algorithm>
#include <cmath>

namespace stoker::sched {
namespace {

struct Borrower {
  MilliGpu* share = nullptr;
  double wants = 0;
  double weight = 0;
};

// Divides `spare` by weight. What one does not want goes to the others.
void lend(double spare, std::vector<Borrower> borrowers) {
  std::ranges::sort(borrowers, {}, [](const Borrower& borrower) { return borrower.wants / borrower.weight; });
  double weights = 0;
  for (const Borrower& borrower : borrowers) {
    weights += borrower.weight;
  }
  for (const Borrower& borrower : borrowers) {
    const double lent =
        std::min(borrower.wants, spare * borrower.weight / std::max(weights, borrower.weight));
    *borrower.share += MilliGpu{std::llround(lent)};
    spare -= lent;
    weights -= borrower.weight;
  }
}

}  // namespace

double tempered_weight(const Books& books, const Account& account, Time now) {
  const double weight = account.tenant().policy.weight;
  const double gpus = std::max(
      static_cast<double>(books.cluster.capacity().total().value) / static_cast<double>(kWholeGpu.value),
      1.0);
  const double its_part = gpus * weight / books.all_weights;
  return weight / (1 + account.recent_use(now, books.settings.half_life) / its_part);
}

FairShares fair_shares(const Books& books, Time now) {
  FairShares shares;
  std::vector<Borrower> by_weight;
  std::vector<Borrower> tempered;
  MilliGpu spare = books.cluster.capacity().total();
  for (const auto& [tenant, account] : books.accounts) {
    if (account.demand().value == 0 && account.committed().value == 0) {
      continue;
    }
    const MilliGpu guaranteed = std::min(account.demand(), account.quota());
    FairShare& share = shares[tenant] = {guaranteed, guaranteed};
    spare -= guaranteed;
    const auto wants = static_cast<double>((account.demand() - guaranteed).value);
    if (wants > 0) {
      by_weight.push_back({&share.by_weight, wants, account.tenant().policy.weight});
      tempered.push_back({&share.tempered, wants, tempered_weight(books, account, now)});
    }
  }
  const auto lendable = static_cast<double>(std::max(spare, MilliGpu{}).value);
  lend(lendable, std::move(by_weight));
  lend(lendable, std::move(tempered));
  return shares;
}

}  // namespace stoker::sched
