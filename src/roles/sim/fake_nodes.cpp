#include "roles/sim/fake_nodes.h"

#include <algorithm>
#include <utility>

namespace stoker::sim {

void FakeNodes::start(NodeId node, ReplicaId replica, const std::optional<Exit>& exit, Time now) {
  if (down_.contains(node) || !running_.try_emplace({node, replica}).second) {
    return;
  }
  if (!exit || exit->kind != ExitKind::StartFailed) {
    starts_.push_back({node, {.replica = replica, .start = StartReport{}}});
  }
  if (exit) {
    set_exit({node, replica}, {exit->kind, exit->code, exit->message, std::max(exit->time, now)});
  }
}

void FakeNodes::stop(NodeId node, ReplicaId replica, Time now) {
  if (running_.contains({node, replica})) {
    set_exit({node, replica}, {.kind = ExitKind::Stopped, .time = now});
  }
}

void FakeNodes::set_exit(const Process& process, const Exit& exit) {
  std::optional<Turn>& turn = running_.at(process);
  if (turn) {
    exits_.erase(*turn);
  }
  turn = Turn{exit.time, ++turns_};
  exits_.emplace(*turn, Report{process.first, {.replica = process.second, .exit = exit}});
}

void FakeNodes::go_down(NodeId node) {
  down_.insert(node);
  for (const ReplicaStatus& status : running_on(node)) {
    if (const std::optional<Turn> turn = running_.extract({node, status.replica}).mapped()) {
      exits_.erase(*turn);
    }
  }
  std::erase_if(starts_, [&](const Report& report) { return report.node == node; });
}

std::vector<ReplicaStatus> FakeNodes::running_on(NodeId node) const {
  std::vector<ReplicaStatus> statuses;
  for (auto next = running_.lower_bound({node, {}}); next != running_.end() && next->first.first == node;
       ++next) {
    statuses.push_back({.replica = next->first.second, .start = StartReport{}});
  }
  return statuses;
}

std::vector<FakeNodes::Report> FakeNodes::take_reports(Time now) {
  std::vector<Report> reports = std::exchange(starts_, {});
  while (!exits_.empty() && exits_.begin()->first.first <= now) {
    const Report& report = reports.emplace_back(std::move(exits_.extract(exits_.begin()).mapped()));
    running_.erase({report.node, report.status.replica});
  }
  return reports;
}

std::optional<Time> FakeNodes::next_exit() const {
  return exits_.empty() ? std::nullopt : std::optional(exits_.begin()->first.first);
}

}  // namespace stoker::sim
