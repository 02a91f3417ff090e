#include "core/sched/account.h"

#include <algorithm>
#include <cmath>

namespace stoker::sched {

void Account::configure(const Tenant& tenant, const Hardware& hardware) {
  tenant_ = tenant;
  const TenantPolicy& policy = tenant_.policy;
  const auto bound = [&](const std::string& model, MilliGpu gpus, auto covers) {
    Bound result{model, {}, gpus};
    for (const Gpu& gpu : hardware.gpu_kinds()) {
      result.covers.push_back(covers(gpu.model));
    }
    return result;
  };
  const auto quota_key = [&](const std::string& model) {
    const auto row = find_model(policy.model_quotas, model);
    return row == policy.model_quotas.end() ? std::string() : row->first;
  };
  all_ = bound("", policy.limit.value_or(MilliGpu{}), [](const std::string&) { return true; });

  quotas_.clear();
  MilliGpu by_model;
  for (const auto& row : policy.model_quotas) {
    quotas_.push_back(bound(row.first, row.second,
                            [&](const std::string& model) { return quota_key(model) == row.first; }));
    by_model += row.second;
  }
  quota_ = std::max(policy.quota, by_model);
  quotas_.push_back(
      bound("", quota_ - by_model, [&](const std::string& model) { return quota_key(model).empty(); }));

  limits_.assign(policy.limit ? 1 : 0, all_);
  for (const auto& row : policy.model_limits) {
    limits_.push_back(bound(row.first, row.second,
                            [&](const std::string& model) { return model_matches(row.first, model); }));
  }
  borrowed_.reset();
}

void Account::count(Run& run, int sign) {
  if (run.state != RunState::Held) {
    present_.add(run.gpus, sign);
  }
  if (run.state == RunState::Leaving) {
    return;
  }
  const Rank& rank = run.entry->work.rank;
  committed_.add(run.gpus, sign);
  cpu_ += run.entry->shape->cpu * run.entry->work.workers * sign;
  if (rank.preemptible) {
    const auto level = preemptible_levels_.try_emplace(level_of(rank)).first;
    level->second += sign;
    if (level->second == 0) {
      preemptible_levels_.erase(level);
    }
  }
  if (sign > 0) {
    runs_.insert(&run);
  } else {
    runs_.erase(&run);
  }
  borrowed_.reset();
}

MilliGpu Account::demand() const {
  const MilliGpu wanted = committed() + waiting;
  return std::min(wanted, tenant_.policy.limit.value_or(wanted));
}

bool Account::has_work_below(const Rank& rank) const {
  return !preemptible_levels_.empty() && preemptible_levels_.begin()->first < level_of(rank);
}

Allowance Account::limits() const {
  Allowance allowance;
  for (const Bound& limit : limits_) {
    allowance.add({&limit, limit.gpus - limit.count(committed_)});
  }
  return allowance;
}

void Account::add_quota_for_pinned(Allowance& allowance, const Rank& rank) const {
  for (const Bound& quota : quotas_) {
    Allowance::Room room{&quota, quota.gpus, level_of(rank)};
    for (const Run* run : runs_) {
      room.left -= room.counts(run->entry->work.rank) ? quota.count(run->gpus) : MilliGpu{};
    }
    allowance.add(room);
  }
}

void Account::add_quota(Allowance& allowance) const {
  for (const Bound& quota : quotas_) {
    allowance.add({&quota, quota.gpus - quota.count(committed_)});
  }
}

void Account::add_total(Allowance& allowance, MilliGpu total) const {
  allowance.add({&all_, total - committed()});
}

bool Account::within_quota(const Tally& more) const {
  Allowance allowance;
  add_quota(allowance);
  return allowance.covers(more);
}

bool Account::could_be_within_quota(const Entry& entry) const {
  Allowance allowance;
  add_quota(allowance);
  return entry.amount.value > 0 && allowance.obstacle(entry) == nullptr;
}

bool Account::may_start(const Tally& gpus) const {
  return std::ranges::all_of(limits_, [&](const Bound& limit) {
    return limit.count(gpus).value == 0 || limit.count(present_) + limit.count(gpus) <= limit.gpus;
  });
}

const Runs& Account::borrowed() const {
  if (borrowed_) {
    return *borrowed_;
  }
  Runs& borrowed = borrowed_.emplace();
  const auto suffices = [&](const Bound& quota) { return quota.count(committed_) <= quota.gpus; };
  if (preemptible_levels_.empty() || std::ranges::all_of(quotas_, suffices)) {
    return borrowed;
  }
  std::vector<Run*> in_order(runs_.begin(), runs_.end());
  std::ranges::sort(in_order, {}, [](const Run* run) {
    const Rank& rank = run->entry->work.rank;
    return std::tuple(rank.preemptible, run->idle_since.has_value(), -level_of(rank), run->started,
                      run->serial);
  });
  Allowance left;
  for (const Bound& quota : quotas_) {
    left.add({&quota, quota.gpus});
  }
  for (Run* run : in_order) {
    if (left.covers(run->gpus) || !run->entry->work.rank.preemptible) {
      left.spend(run->gpus);
    } else {
      borrowed.insert(run);
    }
  }
  return borrowed;
}

double Account::recent_use(Time now, Duration half_life) const {
  const double half_lives = std::chrono::duration<double>(std::max(now - noted_, Duration::zero())) /
                            std::max(half_life, Duration(1s));
  return std::lerp(use_since_, recent_use_, std::exp2(-half_lives));
}

void Account::note_use(Time now, Duration half_life) {
  recent_use_ = recent_use(now, half_life);
  noted_ = now;
  MilliGpu borrowed;
  for (const Bound& quota : quotas_) {
    borrowed += std::max(quota.count(present_) - quota.gpus, MilliGpu{});
  }
  use_since_ = static_cast<double>(borrowed.value) / static_cast<double>(kWholeGpu.value);
}

void Account::set_recent_use(double gpus, Time as_of) {
  recent_use_ = gpus;
  noted_ = as_of;
}

}  // namespace stoker::sched
