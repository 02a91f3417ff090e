#include "core/sched/gap_worth.h"

#include <algorithm>
#include <numeric>
#include <optional>

#include "base/units.h"

namespace stoker::sched {
namespace {

constexpr std::int64_t kWhole = kWholeGpu.value;
constexpr std::size_t kMostSizes = 32;
constexpr int kMostPivots = 200;
constexpr double kTolerance = 1e-7;

// The simplex method, with a column for each way to fill one GPU. It minimises the GPUs that cover the
// requests.
class CuttingStock {
 public:
  explicit CuttingStock(const std::vector<std::pair<std::int64_t, double>>& counts) {
    // At first each size has GPUs to itself.
    for (const auto& [size, count] : counts) {
      const std::int64_t to_a_gpu = kWhole / size;
      Row& row =
          rows_.emplace_back(std::vector<double>(counts.size()), count / static_cast<double>(to_a_gpu), 1);
      row.inverse[sizes_.size()] = 1 / static_cast<double>(to_a_gpu);
      sizes_.push_back(size);
    }
  }

  // In GPUs, by gap.
  std::vector<double> solve() {
    for (int pivots = 0; pivots < kMostPivots; ++pivots) {
      const std::vector<double> prices = dual_prices();
      fill_knapsack(prices);
      std::vector<double> column(sizes_.size());
      if (const auto lowest = std::ranges::min_element(prices); *lowest < -kTolerance) {
        column[lowest - prices.begin()] = -1;  // it pays to leave room for more of these than there are
        pivot(column, 0);
      } else if (best_[kWhole] > 1 + kTolerance) {
        for (std::int64_t gap = kWhole; last_item_[gap]; gap -= sizes_[*last_item_[gap]]) {
          column[*last_item_[gap]] += 1;
        }
        pivot(column, 1);
      } else {
        break;
      }
    }
    return best_;
  }

 private:
  struct Row {
    std::vector<double> inverse;  // of the basis
    double value = 0;
    double cost = 0;
  };

  std::vector<double> dual_prices() const {
    std::vector<double> prices(sizes_.size());
    for (const Row& row : rows_) {
      for (std::size_t item = 0; item < prices.size(); ++item) {
        prices[item] += row.cost * row.inverse[item];
      }
    }
    return prices;
  }

  void fill_knapsack(const std::vector<double>& prices) {
    best_.assign(kWhole + 1, 0);
    last_item_.assign(kWhole + 1, std::nullopt);
    for (std::size_t item = 0; item < sizes_.size(); ++item) {
      for (std::int64_t gap = sizes_[item]; gap <= kWhole; ++gap) {
        if (const double with_it = best_[gap - sizes_[item]] + prices[item];
            with_it > best_[gap] + kTolerance) {
          best_[gap] = with_it;
          last_item_[gap] = item;
        }
      }
    }
  }

  void pivot(const std::vector<double>& column, double cost) {
    std::vector<double> direction(rows_.size());
    std::optional<std::size_t> leaving;
    for (std::size_t i = 0; i < rows_.size(); ++i) {
      direction[i] = std::inner_product(column.begin(), column.end(), rows_[i].inverse.begin(), 0.0);
      if (direction[i] > kTolerance &&
          (!leaving || rows_[i].value * direction[*leaving] < rows_[*leaving].value * direction[i])) {
        leaving = i;
      }
    }
    if (!leaving) {
      return;
    }
    const Row old = rows_[*leaving];
    for (std::size_t i = 0; i < rows_.size(); ++i) {
      const double times = (direction[i] - (i == leaving ? 1 : 0)) / direction[*leaving];
      rows_[i].value -= times * old.value;
      for (std::size_t item = 0; item < old.inverse.size(); ++item) {
        rows_[i].inverse[item] -= times * old.inverse[item];
      }
    }
    rows_[*leaving].cost = cost;
  }

  std::vector<std::int64_t> sizes_;
  std::vector<Row> rows_;
  std::vector<double> best_;
  std::vector<std::optional<std::size_t>> last_item_;
};

}  // namespace

std::vector<double> gap_worth(const SizeCounts& counts) {
  std::vector<std::pair<std::int64_t, double>> commonest(counts.begin(), counts.end());
  std::ranges::sort(commonest, std::greater(),
                    [](const auto& size) { return std::pair(size.second, size.first); });
  commonest.resize(std::min(commonest.size(), kMostSizes));
  std::vector<double> worth =
      commonest.empty() ? std::vector<double>(kWhole + 1) : CuttingStock(commonest).solve();
  for (double& gpus : worth) {
    gpus = std::min(gpus, 1.0) * static_cast<double>(kWhole);
  }
  return worth;
}

}  // namespace stoker::sched
