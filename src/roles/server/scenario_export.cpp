#include "roles/server/scenario_export.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/control/locality.h"
#include "core/control/replicas.h"
#include "core/model/name.h"

namespace stoker::api {
namespace {

using control::EndpointControl;
using control::JobControl;

// What decides where it runs. Variables may hold secrets.
Workload outline_of(const Workload& workload) {
  return {.image = workload.image,
          .source = workload.source,
          .volumes = workload.volumes,
          .resources = workload.resources};
}

// A run that has been told to stop is as good as gone.
const Run* lasting_run(const JobControl& control) {
  return control.run && !control.run->outcome ? &*control.run : nullptr;
}

class Exporter {
 public:
  Exporter(const control::State& state, Time now) : state_(state), now_(now) {}

  scenario::Scenario run() {
    scenario_.settings = state_.settings;
    add_tenants();
    for (const auto& [name, id] : state_.endpoint_names) {
      add_endpoint(state_.endpoints.at(id));
    }
    std::map<std::int64_t, const JobControl*> by_number;
    for (const auto& [id, control] : state_.jobs) {
      if (!control.job.array && control.job.wish != JobWish::Cancel) {
        by_number.emplace(control.job.number, &control);
      }
    }
    for (const auto& [number, control] : by_number) {
      add_job(*control);
    }
    add_nodes();
    return std::move(scenario_);
  }

 private:
  Duration since(Time then) const {
    return std::clamp<Duration>(std::chrono::floor<std::chrono::milliseconds>(now_ - then), 0s,
                                scenario::kLongest);
  }

  void add_tenants() {
    for (const auto& [id, tenant] : state_.tenants) {
      const double use =
          state_.scheduler.standing(id, now_).recent_use * static_cast<double>(kWholeGpu.value);
      scenario_.tenants.push_back({tenant.name, tenant.policy, MilliGpu{std::llround(use)}});
    }
    std::ranges::sort(scenario_.tenants, {}, &scenario::TenantEntry::name);
  }

  // A scenario has no quarantine, so such a GPU is left out once its work has gone.
  void add_nodes() {
    for (const auto& [id, ledger] : state_.cluster) {
      scenario::NodeEntry& entry = scenario_.nodes.emplace_back(ledger.node());
      if (!state_.connected(id)) {
        entry.down.emplace_back();
      }
      std::erase_if(entry.node.gpus, [&](const Gpu& gpu) {
        return state_.quarantines.contains(gpu.uuid) && !held_gpus_.contains(gpu.uuid);
      });
      for (const std::string& key : state_.contents.at(id).data) {
        if (const auto wanted = data_.find(key); wanted != data_.end()) {
          entry.data.push_back(wanted->second);
        }
      }
    }
    std::ranges::sort(scenario_.nodes, {}, [](const scenario::NodeEntry& entry) { return entry.node.name; });
  }

  // Only data that some work uses is worth listing.
  void note_data(TenantId tenant, const Workload& workload) {
    std::vector<Workload> parts{{.image = workload.image}, {.source = workload.source}};
    for (const auto& volume : workload.volumes) {
      parts.push_back({.volumes = {volume}});
    }
    for (const Workload& part : parts) {
      for (const std::string& key : control::data_keys(tenant, part)) {
        data_.try_emplace(key, state_.tenants.at(tenant).name, part);
      }
    }
  }

  // A scenario has one set of names, but tenants have their own, and a job's may be used again.
  std::string unique_name(TenantId tenant, const std::string& name) {
    const int uses = ++name_uses_[name];
    std::string unique = uses == 1 ? name : fmt::format("{}-{}", name.substr(0, kMaxNameLength - 8), uses);
    if (uses > 1 && name_uses_.contains(unique)) {
      return unique_name(tenant, name);
    }
    name_uses_.try_emplace(unique, 1);
    first_names_.try_emplace({tenant, name}, unique);
    return unique;
  }

  // Follows the renaming of work that was exported before.
  void rename_neighbours(TenantId tenant, Whereabouts& where) const {
    for (std::string& name : where.near) {
      if (const auto found = first_names_.find({tenant, name}); found != first_names_.end()) {
        name = found->second;
      }
    }
  }

  scenario::Running running_at(NodeId node, const Allocation& allocation, Time start) {
    scenario::Running running{.node = state_.cluster.at(node).node().name, .ran = since(start)};
    for (const GpuGrant& grant : allocation.gpus) {
      held_gpus_.insert(grant.uuid);
      running.gpus.push_back(grant.index);
      running.slice_start = grant.slice ? std::optional(grant.slice->start) : std::nullopt;
    }
    return running;
  }

  void add_endpoint(const EndpointControl& control) {
    const Revision& revision = control.current_revision();
    if (control.endpoint.deleting || revision.state > RevisionState::Serving) {
      return;
    }
    scenario::EndpointEntry entry{revision.spec, state_.tenants.at(revision.tenant).name};
    entry.spec.name = unique_name(revision.tenant, revision.spec.name);
    entry.spec.workload = outline_of(revision.spec.workload);
    rename_neighbours(revision.tenant, entry.spec.scheduling.where);
    entry.calls = control.load.queued + control.load.in_flight;
    for (const Replica* replica : control.replicas_oldest_first()) {
      if (replica->revision != revision.id || !control::takes_or_will_take_calls(*replica)) {
        continue;
      }
      entry.running.push_back(running_at(replica->node, replica->allocation, replica->created));
      const TargetLoad* load = control.load_of(replica->id);
      if (load != nullptr && load->in_flight == 0) {
        entry.running.back().idle = since(load->idle_since);
      }
    }
    note_data(revision.tenant, revision.spec.workload);
    scenario_.endpoints.push_back(std::move(entry));
  }

  void add_workers(const JobControl& control, scenario::JobEntry& entry) {
    const Run* run = lasting_run(control);
    for (std::size_t rank = 0; run != nullptr && rank < run->workers.size(); ++rank) {
      const Worker& worker = run->workers[rank];
      entry.running.push_back(running_at(worker.node, worker.allocation, run->start));
      entry.running.back().done = worker.exit.has_value();
    }
  }

  void add_job(const JobControl& control) {
    const Job& job = control.job;
    JobSpec spec = *job.spec;
    if (job.tally && spec.array) {
      spec.array->count -= job.tally->succeeded + job.tally->failed + job.tally->cancelled;
    }
    scenario::JobEntry entry{.tenant = state_.tenants.at(job.tenant).name,
                             .age = since(job.created),
                             .duration = spec.time_limit,
                             .suspended = job.wish == JobWish::Suspend};
    for (const JobId earlier : job.after) {
      // One that is being cancelled takes this one with it.
      if (!job_names_.contains(earlier)) {
        return;
      }
      entry.after.push_back(job_names_.at(earlier));
    }
    entry.name = job_names_[job.id] = unique_name(job.tenant, spec.name);
    add_workers(control, entry);
    for (const auto& [index, id] : control.elements) {
      add_workers(state_.jobs.at(id), entry);
    }
    spec.workload = outline_of(spec.workload);
    spec.labels.clear();
    rename_neighbours(job.tenant, spec.scheduling.where);
    note_data(job.tenant, spec.workload);
    entry.spec = std::make_shared<const JobSpec>(std::move(spec));
    scenario_.jobs.push_back(std::move(entry));
  }

  const control::State& state_;
  Time now_;
  scenario::Scenario scenario_;
  std::map<std::string, scenario::Data> data_;  // by the control plane's key
  std::set<std::string> held_gpus_;
  std::map<std::string, int> name_uses_;
  std::map<std::pair<TenantId, std::string>, std::string> first_names_;
  std::map<JobId, std::string> job_names_;
};

}  // namespace

scenario::Scenario export_scenario(const control::State& state, Time now) {
  return Exporter(state, now).run();
}

}  // namespace stoker::api
