#include "core/control/locality.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace stoker::control {
namespace {

// Guesses at what a node that lacks each would spend on it. Only a template's time is measured.
constexpr Duration kImageTime = 30s;
constexpr Duration kSourceTime = 1s;
constexpr Duration kVolumeTime = 60s;
constexpr Duration kLeastTemplateTime = 1s;

// A node keeps each tenant's data apart, so the keys do too.
std::map<std::string, Duration> data_of(TenantId tenant, const Workload& workload) {
  std::map<std::string, Duration> data;
  if (workload.image != ImageSpec{}) {
    std::string key = fmt::format("image {} {}", tenant, workload.image.base);
    for (const ImageStep& step : workload.image.steps) {
      key += fmt::format(" {}", step.pip_install);
    }
    data.emplace(std::move(key), kImageTime);
  }
  if (workload.source) {
    data.emplace(fmt::format("source {} {}", tenant, *workload.source), kSourceTime);
  }
  for (const auto& [path, volume] : workload.volumes) {
    data.emplace(fmt::format("volume {} {}", tenant, volume), kVolumeTime);
  }
  return data;
}

}  // namespace

std::vector<std::string> data_keys(TenantId tenant, const Workload& workload) {
  std::vector<std::string> keys;
  for (const auto& [key, saved] : data_of(tenant, workload)) {
    keys.push_back(key);
  }
  return keys;
}

std::string template_key(RevisionId revision) {
  return fmt::format("template {}", revision);
}

void node_has_run(State& state, NodeId node, TenantId tenant, const Workload& workload) {
  std::deque<std::string>& had = state.contents.at(node).data;
  for (const auto& [key, saved] : data_of(tenant, workload)) {
    if (std::erase(had, key) == 0) {
      state.scheduler.set_data(node, key, saved);
    }
    had.push_back(key);
  }
  while (had.size() > kMaxDataKeysPerNode) {
    state.scheduler.set_data(node, had.front(), Duration::zero());
    had.pop_front();
  }
}

void node_has_template(State& state, NodeId node, const Template& status) {
  const bool usable = status.state != TemplateState::Unusable;
  state.scheduler.set_data(node, template_key(status.revision),
                           usable ? std::max(status.time_saved, kLeastTemplateTime) : Duration::zero());
}

void node_lost_template(State& state, NodeId node, RevisionId revision) {
  state.scheduler.set_data(node, template_key(revision), Duration::zero());
}

}  // namespace stoker::control
