#include "cli/job_text.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <ctime>

#include "base/unit_text.h"
#include "cli/console.h"
#include "cli/endpoint_text.h"

namespace stoker::cli {
namespace {

using Rows = std::vector<std::vector<std::string>>;

constexpr std::size_t kMaxNodesNamed = 4;
constexpr std::size_t kMaxWorkersShown = 32;

std::string span(Time from, Time to) {
  return to_rough_text(std::max(to - from, Duration{}));
}

// In the reader's time zone, with the date unless it is near.
std::string clock_time(Time time, Time now) {
  const std::time_t seconds = std::chrono::system_clock::to_time_t(time);
  std::tm local{};
  localtime_r(&seconds, &local);
  return time - now < 12h ? fmt::format("{:%H:%M}", local) : fmt::format("{:%Y-%m-%d %H:%M}", local);
}

// `state` is a job's or an endpoint's.
std::string sentence(std::string_view name, std::string_view state) {
  if (state == "waiting" || state == "running") {
    return fmt::format("{} {}", name, state == "waiting" ? "waits" : "runs");
  }
  return fmt::format("{} {}{}", name, state == "succeeded" || state == "failed" ? "" : "is ", state);
}

// Leaves out a detail that only repeats the state.
std::string sentence(std::string_view name, std::string_view state, std::string_view detail) {
  std::string start = sentence(name, state);
  if (detail.empty() || detail == fmt::format("it was {}", state)) {
    return start;
  }
  return fmt::format("{}{} {}", start, detail.starts_with("on ") ? "" : ":", detail);
}

std::string nodes_of(const api::RunView& run) {
  std::vector<std::string> nodes;
  for (const api::WorkerView& worker : run.workers) {
    if (std::ranges::count(nodes, worker.node) == 0) {
      nodes.push_back(worker.node);
    }
  }
  return nodes.size() > kMaxNodesNamed ? fmt::format("{} nodes", nodes.size())
                                       : fmt::format("{}", fmt::join(nodes, ", "));
}

std::string describe(const api::ArrayProgress& array) {
  std::vector<std::string> parts;
  for (const auto& [count, state] : {std::pair{array.succeeded, "succeeded"},
                                     {array.failed, "failed"},
                                     {array.cancelled, "cancelled"},
                                     {array.running, "running"},
                                     {array.waiting, "waiting"}}) {
    if (count > 0) {
      parts.push_back(fmt::format("{} {}", count, state));
    }
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

// What it waits for, where it runs, or why it ended.
std::string detail_of(const api::JobView& job) {
  if (job.array && (job.state == JobState::Running || job.reason.empty())) {
    return describe(*job.array);
  }
  if (!job.reason.empty()) {
    return job.reason;
  }
  return job.state == JobState::Running && !job.runs.empty() ? "on " + nodes_of(job.runs.back()) : "";
}

std::string outcome_of(const api::WorkerView& worker) {
  if (!worker.exit) {
    return "-";
  }
  std::string kind = enum_name(worker.exit->kind);
  std::ranges::replace(kind, '_', ' ');
  return worker.exit->code ? fmt::format("{} (code {})", kind, *worker.exit->code) : kind;
}

std::string workers_table(const std::vector<api::WorkerView>& workers) {
  Rows rows{{"RANK", "NODE", "GPUS", "EXIT"}};
  for (std::size_t i = 0; i < std::min(workers.size(), kMaxWorkersShown); ++i) {
    const api::WorkerView& worker = workers[i];
    rows.push_back({std::to_string(worker.rank), worker.node, worker.gpu_text.empty() ? "-" : worker.gpu_text,
                    outcome_of(worker)});
  }
  const std::size_t more = workers.size() + 1 - rows.size();
  return table(rows) + (more == 0 ? "" : fmt::format("... and {} more, which --json shows\n", more));
}

std::string runs_section(const api::JobView& job, Time now) {
  std::string text;
  for (const api::RunView& run : job.runs) {
    text += fmt::format("  Started {} ago on {}", span(run.start, now), nodes_of(run));
    if (run.end) {
      text +=
          fmt::format(", and {} after {}", run.evicted ? "was evicted" : "ended", span(run.start, *run.end));
    }
    text += "\n" + indented(job.reason.contains(run.reason) ? "" : run.reason, "    ");
  }
  if (job.runs.empty()) {
    return "";
  }
  return "\nRuns\n" + text + "\nWorkers of the latest run\n" +
         indented(workers_table(job.runs.back().workers), "  ");
}

void add_spec_rows(Rows& rows, const JobSpec& spec) {
  rows.push_back({"Command", command_line_of(spec.workload)});
  rows.push_back(
      {"Workers", fmt::format("{}, with {}", spec.workers, cli::describe(spec.workload.resources))});
  if (spec.leader) {
    rows.push_back({"Leader", cli::describe(*spec.leader)});
  }
  rows.push_back({"Priority", fmt::format("{}{}", spec.scheduling.priority,
                                          spec.scheduling.preemptible ? "" : ", not preemptible")});
  if (spec.time_limit) {
    rows.push_back({"Time limit", to_text(*spec.time_limit)});
  }
  if (!spec.after.empty()) {
    rows.push_back({"After", fmt::format("{}", fmt::join(spec.after, ", "))});
  }
}

std::string holders_section(const std::vector<api::HolderView>& holders) {
  Rows rows{{"TENANT", "NAME", "GPUS", "WHY IT STAYS"}};
  for (const api::HolderView& holder : holders) {
    rows.push_back({holder.tenant.empty() ? "(another)" : holder.tenant,
                    holder.name.empty() ? "-" : holder.name, to_text(holder.gpus), holder.why_it_stays});
  }
  return holders.empty() ? "" : "\nHeld by\n" + indented(table(rows), "  ");
}

}  // namespace

std::string status_of(const api::JobView& job) {
  return sentence(job.name, enum_name(job.state), detail_of(job));
}

std::string describe(const std::vector<api::JobView>& jobs, Time now) {
  Rows rows{{"NAME", "ID", "STATE", "WORKERS", "GPUS EACH", "PRIORITY", "AGE", "DETAIL"}};
  for (const api::JobView& job : jobs) {
    rows.push_back({job.name, job.id.text(), enum_name(job.state), std::to_string(job.workers),
                    job.gpu.empty() ? "-" : job.gpu, std::to_string(job.priority), span(job.created, now),
                    detail_of(job)});
  }
  return table(rows);
}

std::string describe(const api::JobView& job, Time now) {
  Rows rows{
      {"Name", job.name},
      {"ID", job.id.text()},
      {"State", enum_name(job.state) + (job.exit_code ? fmt::format(" (code {})", *job.exit_code) : "")},
      {"Submitted", span(job.created, now) + " ago"}};
  if (job.ended) {
    rows.push_back({"Ended", span(*job.ended, now) + " ago"});
  }
  if (job.spec) {
    add_spec_rows(rows, *job.spec);
  }
  if (job.evictions > 0 || job.failures > 0) {
    rows.push_back({"Runs lost", fmt::format("{} evicted, {} failed", job.evictions, job.failures)});
  }
  if (job.array) {
    rows.push_back({"Array", describe(*job.array)});
  }
  if (job.array && !job.array->failed_indexes.empty()) {
    rows.push_back(
        {"Failed", fmt::format("{}; see: stoker logs {}.{}", fmt::join(job.array->failed_indexes, ", "),
                               job.id, job.array->failed_indexes.front())});
  }
  const std::string reason = job.reason.empty() ? "" : "\nReason\n" + indented(job.reason, "  ");
  return table(rows) + reason + runs_section(job, now);
}

std::string describe(const api::Why& why, Time now) {
  std::string text = sentence(why.name, why.state, why.reason);
  if (why.expected_start) {
    text += fmt::format("; expected start {} (in {})", clock_time(*why.expected_start, now),
                        span(now, *why.expected_start));
  }
  text += why.nodes.empty() ? "\n" : "\n\nNodes\n";
  for (const std::string& line : why.nodes) {
    text += indented(line, "  ");
  }
  return text + holders_section(why.holders);
}

}  // namespace stoker::cli
