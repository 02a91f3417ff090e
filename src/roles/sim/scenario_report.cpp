#include "roles/sim/scenario_report.h"

#include <algorithm>
#include <map>

#include "base/unit_text.h"
#include "roles/sim/chart.h"
#include "roles/sim/scenario_charts.h"

namespace stoker::sim {
namespace {

using Moment = std::optional<Duration>;

doc::Value seconds(Moment time) {
  return time ? number(std::chrono::duration<double>(*time).count()) : doc::Value();
}

std::string to_cell(Moment time) {
  if (!time) {
    return "-";
  }
  const Duration size = std::chrono::abs(*time);
  const std::string text = to_text(size < 1s ? size : std::chrono::round<std::chrono::seconds>(size));
  return *time < 0s ? "-" + text : text;
}

doc::Value text_or_null(const std::string& text) {
  return text.empty() ? doc::Value() : doc::text(text);
}

doc::Value to_json(const WorkerOutcome& worker) {
  doc::Value json = doc::mapping();
  doc::Value gpus = doc::list();
  for (const int index : worker.gpus) {
    gpus.items.push_back(number(index));
  }
  json.add("node", doc::text(worker.node));
  json.add("gpus", std::move(gpus));
  if (worker.slice) {
    doc::Value slice = doc::mapping();
    slice.add("profile", doc::text(worker.slice->profile));
    slice.add("start", number(worker.slice->start));
    slice.add("size", number(worker.slice->size));
    json.add("slice", std::move(slice));
  }
  return json;
}

doc::Value to_json(const Stint& run, bool is_job) {
  doc::Value json = doc::mapping();
  json.add("start", seconds(run.start));
  json.add("end", seconds(run.end));
  if (is_job) {
    json.add("evicted", doc::literal(run.evicted ? "true" : "false"));
  }
  if (!run.reason.empty()) {
    json.add("reason", doc::text(run.reason));
  }
  doc::Value workers = doc::list();
  for (const WorkerOutcome& worker : run.workers) {
    workers.items.push_back(to_json(worker));
  }
  json.add("workers", std::move(workers));
  return json;
}

doc::Value to_json(const std::vector<WorkOutcome>& list, bool are_jobs) {
  doc::Value all = doc::mapping();
  for (const WorkOutcome& work : list) {
    doc::Value runs = doc::list();
    for (const Stint& run : work.runs) {
      runs.items.push_back(to_json(run, are_jobs));
    }
    doc::Value json = doc::mapping();
    json.add("state", doc::text(work.state));
    json.add("reason", text_or_null(work.reason));
    json.add("runs", std::move(runs));
    all.add(work.name, std::move(json));
  }
  return all;
}

// A row for each run, and one for what it waits for.
Rows rows_of(const std::vector<WorkOutcome>& list, const std::string& kind) {
  Rows rows{{kind, "TENANT", "STATE", "START", "END", "WHERE", "REASON"}};
  for (const WorkOutcome& work : list) {
    const bool ends_with_a_run = !work.runs.empty() && work.state != "waiting";
    for (const Stint& run : work.runs) {
      const bool is_last = ends_with_a_run && &run == &work.runs.back();
      const char* earlier_state = run.evicted ? "evicted" : (run.end ? "ended" : "running");
      const bool shows_its_state = is_last && (work.state == "running") == !run.end;
      rows.push_back({work.name, work.tenant, shows_its_state ? work.state : earlier_state,
                      to_cell(run.start), to_cell(run.end), describe_places(run),
                      is_last ? work.reason : run.reason});
    }
    if (!ends_with_a_run) {
      rows.push_back({work.name, work.tenant, work.state, "-", "-", "-", work.reason});
    }
  }
  return rows;
}

std::string summary_of(const Outcome& outcome) {
  std::map<std::string, int> counts;
  for (const WorkOutcome& job : outcome.jobs) {
    counts[job.state] += job.is_array && job.state != "refused" ? 0 : 1;
  }
  std::vector<std::string> parts;
  for (const auto& [state, count] : counts) {
    if (count > 0) {
      parts.push_back(fmt::format("{} {}", count, state));
    }
  }
  return fmt::format("Jobs after {} on simulated nodes: {}{}.", to_cell(outcome.end), fmt::join(parts, ", "),
                     parts.empty() ? "none" : "");
}

// When the run began that was not cut short: a job's last, and for an endpoint its newest replica.
Moment start_of(const WorkOutcome& work) {
  return work.runs.empty() || work.state == "waiting" ? Moment() : work.runs.back().start;
}

struct Change {
  std::string name;
  Moment before;
  Moment after;

  Moment sooner() const { return before && after ? Moment(*before - *after) : std::nullopt; }

  std::string in_words() const {
    if (const Moment by = sooner()) {
      return fmt::format("{} {}", to_cell(std::chrono::abs(*by)), *by > 0s ? "sooner" : "later");
    }
    return after ? "now starts" : "no longer starts";
  }
};

std::vector<Change> changes_between(const Outcome& before, const Outcome& after) {
  std::map<std::string, Moment> earlier;
  for (const auto* list : {&before.jobs, &before.endpoints}) {
    for (const WorkOutcome& work : *list) {
      earlier[work.name] = start_of(work);
    }
  }
  std::vector<Change> changes;
  for (const auto* list : {&after.jobs, &after.endpoints}) {
    for (const WorkOutcome& work : *list) {
      if (earlier[work.name] != start_of(work)) {
        changes.push_back({work.name, earlier[work.name], start_of(work)});
      }
    }
  }
  return changes;
}

Section change_section(const std::vector<Change>& changes, std::size_t added, Duration length) {
  Section section{.title = fmt::format("With {} more node{}", added, added == 1 ? "" : "s")};
  if (changes.empty()) {
    section.text = "Nothing starts at another time.";
    return section;
  }
  const TimeAxis axis(length);
  section.rows = {{"NAME", "START BEFORE", "START NOW", "CHANGE"}};
  std::vector<std::string> names;
  Bars gains{"sooner"};
  for (const Change& change : changes) {
    section.rows.push_back({change.name, to_cell(change.before), to_cell(change.after), change.in_words()});
    if (change.sooner() > 0s) {
      names.push_back(change.name);
      gains.values.push_back(axis(change.sooner().value_or(0s)));
    }
  }
  section.chart =
      names.empty() ? "" : bar_chart(names, {gains}, fmt::format("starts sooner by, {}", axis.title));
  return section;
}

}  // namespace

Report report_scenario(const Outcome& outcome) {
  Report report{"Scenario",
                {{.text = summary_of(outcome)},
                 {.title = "Timeline", .chart = work_timeline(outcome)},
                 {.title = "Tenants", .chart = tenant_chart(outcome)}}};
  if (!outcome.jobs.empty()) {
    report.sections.push_back({.rows = rows_of(outcome.jobs, "JOB")});
  }
  report.json.add("jobs", to_json(outcome.jobs, true));
  if (!outcome.endpoints.empty()) {
    report.sections.push_back({.rows = rows_of(outcome.endpoints, "ENDPOINT")});
    report.json.add("endpoints", to_json(outcome.endpoints, false));
  }
  return report;
}

Report report_added_nodes(const Outcome& before, const Outcome& after,
                          const std::vector<std::string>& added) {
  Report report = report_scenario(after);
  const std::vector<Change> changes = changes_between(before, after);
  report.sections.insert(report.sections.begin(), change_section(changes, added.size(), before.end));

  doc::Value names = doc::list();
  for (const std::string& name : added) {
    names.items.push_back(doc::text(name));
  }
  doc::Value all = doc::mapping();
  for (const Change& change : changes) {
    doc::Value json = doc::mapping();
    json.add("start_before", seconds(change.before));
    json.add("start", seconds(change.after));
    json.add("sooner_s", seconds(change.sooner()));
    all.add(change.name, std::move(json));
  }
  report.json.add("added_nodes", std::move(names));
  report.json.add("changes", std::move(all));
  return report;
}

}  // namespace stoker::sim
