#include "roles/sim/opening.h"

#include <algorithm>
#include <span>

#include "core/model/command.h"
#include "core/sched/ledger.h"
#include "protocol/suggestion.h"

namespace stoker::sim {
namespace {

using scenario::Running;

template <typename... Args>
Failure refuse(const Running& running, fmt::format_string<Args...> format, Args&&... args) {
  return fail(ErrorCode::InvalidInput, "{}: {}", running.place,
              fmt::format(format, std::forward<Args>(args)...));
}

Result<GpuGrant> grant_for(const Running& running, const Node& node, int index, const GpuRequest& request) {
  const auto gpu = std::ranges::find(node.gpus, index, &Gpu::index);
  if (gpu == node.gpus.end()) {
    return refuse(running, "gpus: node {} has no GPU {}; they count from 0", node.name, index);
  }
  std::optional<GpuGrant> grant = grant_on(*gpu, request);
  if (!grant) {
    return refuse(running, "gpus: GPU {} of node {} does not suit {}; choose another", index, node.name,
                  describe(request));
  }
  if (running.slice_start && !grant->slice) {
    return refuse(running, "slice_start: it asks for no slice; remove this");
  }
  if (running.slice_start) {
    const MigProfile& profile =
        *std::ranges::find(gpu->mig_profiles, grant->slice->profile, &MigProfile::name);
    if (std::ranges::count(profile.starts, *running.slice_start) == 0) {
      return refuse(running, "slice_start: {} starts only at {}; use one of those", profile.name,
                    fmt::join(profile.starts, ", "));
    }
    grant->slice->start = *running.slice_start;
  }
  return *grant;
}

class Opener {
 public:
  Result<Opening> open(const scenario::Scenario& scenario) {
    for (const scenario::TenantEntry& entry : scenario.tenants) {
      add_tenant(entry);
    }
    for (const scenario::NodeEntry& entry : scenario.nodes) {
      add_node(entry.node);
    }
    for (const scenario::EndpointEntry& entry : scenario.endpoints) {
      TRY(add_endpoint(entry));
    }
    for (std::size_t position = 0; position < scenario.jobs.size(); ++position) {
      if (!scenario.jobs[position].running.empty()) {
        opening_.job_entries.emplace(TRY(add_job(scenario.jobs[position])), position);
      }
    }
    return std::move(opening_);
  }

 private:
  template <typename IdType>
  IdType next_id() {
    return IdType{++last_id_};
  }

  void add_tenant(const scenario::TenantEntry& entry) {
    StoredState& stored = opening_.stored;
    const auto id = next_id<TenantId>();
    const double use = static_cast<double>(entry.recent_use.value) / static_cast<double>(kWholeGpu.value);
    opening_.tenants.emplace(entry.name, id);
    stored.tenants.push_back({id, entry.name, static_cast<int>(stored.tenants.size()), entry.policy});
    stored.recent_use.push_back({id, use, kScenarioStart});
  }

  void add_node(Node node) {
    node.id = next_id<NodeId>();
    for (Gpu& gpu : node.gpus) {
      gpu.uuid = fmt::format("{}/{}", node.id.value, gpu.index);
    }
    // Tenants may have met on a GPU before their pool's setting changed.
    ledgers_.emplace(node.name, node).first->second.pool.mix_tenants = true;
    opening_.stored.nodes.push_back(std::move(node));
  }

  Result<Worker> place(const Running& running, TenantId tenant, const ResourceRequest& request) {
    const auto found = ledgers_.find(running.node);
    if (found == ledgers_.end()) {
      return refuse(running, "node: there is no node {}; name one of the scenario's", quote(running.node));
    }
    sched::NodeLedger& ledger = found->second;
    if (std::ssize(running.gpus) != request.gpu.count) {
      return refuse(running, "gpus: it lists {}, and asks for {}; give the index of each",
                    running.gpus.size(), describe(request.gpu));
    }
    Allocation allocation{request.cpu_reserved(), request.cpu_reserved(), request.memory_reserved(),
                          request.memory_reserved()};
    for (const int index : running.gpus) {
      allocation.gpus.push_back(TRY(grant_for(running, ledger.node(), index, request.gpu)));
    }
    Worker worker{next_id<ReplicaId>(), ledger.node().id, allocation, /*started=*/true};
    if (running.done) {
      worker.exit = Exit{ExitKind::Succeeded, 0, "", kScenarioStart};
      return worker;
    }
    if (!ledger.has_room(tenant, allocation)) {
      return refuse(running, "node {} has no room for it there, beside what is listed before; move it",
                    running.node);
    }
    ledger.take(tenant, allocation);
    return worker;
  }

  Result<> add_endpoint(const scenario::EndpointEntry& entry) {
    StoredState& stored = opening_.stored;
    const TenantId tenant = opening_.tenants.at(entry.tenant);
    const auto id = next_id<EndpointId>();
    const auto revision = next_id<RevisionId>();
    stored.endpoints.push_back({id, tenant, entry.spec.name, kScenarioStart});
    stored.revisions.push_back({revision, tenant, id, 1, entry.spec, kScenarioStart, RevisionState::Serving});
    for (const Running& running : entry.running) {
      const Worker placed = TRY(place(running, tenant, entry.spec.workload.resources));
      stored.replicas.push_back({.id = placed.id,
                                 .tenant = tenant,
                                 .endpoint = id,
                                 .revision = revision,
                                 .node = placed.node,
                                 .allocation = placed.allocation,
                                 .state = ReplicaState::Ready,
                                 .created = kScenarioStart - running.ran,
                                 .start = StartReport{}});
    }
    return {};
  }

  Result<> add_run(const Job& job, std::span<const Running> workers) {
    const JobSpec& spec = *job.spec;
    Run run{.tenant = job.tenant,
            .job = job.id,
            .gang = workers.size() > 1 ? last_gang_++ % kMaxGangs + 1 : 0,
            .start = kScenarioStart - std::ranges::max(workers, {}, &Running::ran).ran};
    for (const Running& running : workers) {
      const bool is_leader = run.workers.empty() && spec.leader;
      run.workers.push_back(
          TRY(place(running, job.tenant, is_leader ? *spec.leader : spec.workload.resources)));
    }
    opening_.stored.jobs.emplace_back(job).attempts = 1;
    opening_.stored.runs.push_back(std::move(run));
    return {};
  }

  Result<JobId> add_job(const scenario::JobEntry& entry) {
    const Duration age = std::max(entry.age, std::ranges::max(entry.running, {}, &Running::ran).ran);
    Job job{.id = next_id<JobId>(),
            .tenant = opening_.tenants.at(entry.tenant),
            .number = ++opening_.stored.last_job_number,
            .spec = std::make_shared<const JobSpec>(spec_of(entry)),
            .created = kScenarioStart - age,
            .state = JobState::Running};
    if (!job.spec->array) {
      TRY(add_run(job, entry.running));
      return job.id;
    }
    const auto gang_size = static_cast<std::size_t>(job.spec->workers);
    const int elements = static_cast<int>(entry.running.size() / gang_size);
    opening_.stored.jobs.emplace_back(job).tally = ArrayTally{.made = elements};
    job.array = job.id;
    for (int index = 0; index < elements; ++index) {
      job.id = next_id<JobId>();
      job.array_index = index;
      TRY(add_run(job,
                  std::span(entry.running).subspan(static_cast<std::size_t>(index) * gang_size, gang_size)));
    }
    return job.array;
  }

  Opening opening_;
  std::map<std::string, sched::NodeLedger> ledgers_;
  std::int64_t last_id_ = 0;
  int last_gang_ = 0;
};

}  // namespace

Result<Opening> open_scenario(const scenario::Scenario& scenario) {
  return Opener().open(scenario);
}

JobSpec spec_of(const scenario::JobEntry& entry) {
  JobSpec spec = *entry.spec;
  spec.name = entry.name;
  spec.after = entry.after;
  return spec;
}

}  // namespace stoker::sim
