#include "roles/agent/image_builds.h"

#include <algorithm>

#include "platform/image/python_environment.h"
#include "platform/os/crypto.h"
#include "platform/os/log.h"

namespace stoker {
namespace {

// A build is short and rare, so it reserves nothing, and weighs as little as the smallest replica.
Allocation build_allocation(const Node& node) {
  return {kDefaultCpuReserved, node.cpu, Bytes{}, std::max(kLeastDefaultMemoryCap, node.memory / 4)};
}

ReplicaId task_of(SandboxId sandbox) {
  return {sandbox.value};
}

Result<> verdict_on(const std::optional<Exit>& exit, const std::string& failure) {
  if (!exit) {
    return fail(ErrorCode::Unavailable, "its image could not be built: {}",
                failure.empty() ? "the build was lost" : failure);
  }
  if (exit->code != 0) {
    return fail(
        ErrorCode::InvalidInput,
        "its image could not be built. Check the names and versions in `pip_install`, and that the node "
        "reaches its package index.\nThe build: {}",
        exit->message);
  }
  return {};
}

}  // namespace

ImageBuilds::ImageBuilds(KeeperLink::Services services, std::function<void(const LogBatch&)> send_logs)
    : services_(services), send_logs_(std::move(send_logs)), ids_(random_seed()) {}

void ImageBuilds::ensure(SandboxId waiter, const Occupant& occupant, std::function<void(Result<>)> done) {
  const std::optional<Path> destination = environment_folder(services_.machine, occupant);
  if (!destination || path_exists(*destination)) {
    done({});
    return;
  }
  auto build = std::ranges::find_if(builds_, [&](const Build& other) {
    return other.destination == *destination && !other.waiters.empty();
  });
  if (build == builds_.end()) {
    build = builds_.insert(builds_.end(), Build{ids_.next<SandboxId>(), occupant, *destination});
  }
  build->waiters.emplace(waiter, std::move(done));
  start_next();
}

void ImageBuilds::cancel(SandboxId waiter) {
  const auto build =
      std::ranges::find_if(builds_, [&](const Build& other) { return other.waiters.contains(waiter); });
  if (build == builds_.end()) {
    return;
  }
  build->waiters.erase(waiter);
  if (build->waiters.empty() && build->link) {
    build->link->send(StopReplica{task_of(build->sandbox)});
  } else if (build->waiters.empty()) {
    builds_.erase(build);
  }
}

void ImageBuilds::logs_stored(const LogsStored& stored) {
  if (const auto build = std::ranges::find(builds_, stored.sandbox, &Build::sandbox);
      build != builds_.end() && build->link) {
    build->link->send(stored);
  }
}

// Builds run in the order of the list, so those that run are at its front.
void ImageBuilds::start_next() {
  auto build = builds_.begin();
  for (int running = 0; running < kMaxAtOnce && build != builds_.end(); ++running, ++build) {
    if (build->link) {
      continue;
    }
    KeeperLink::Handlers handlers{[this, build](FromKeeper& message) { receive(*build, message); },
                                  [this, build](const std::string& failure) { conclude(build, failure); }};
    build->link = std::make_unique<KeeperLink>(services_, build->sandbox, std::move(handlers));
    build->link->send(RunReplica{task_of(build->sandbox), build_allocation(services_.machine.node)});
    build->link->start([&machine = services_.machine, id = build->sandbox, occupant = build->occupant] {
      return set_up_build_sandbox(machine, id, occupant);
    });
  }
}

void ImageBuilds::receive(Build& build, FromKeeper& message) {
  if (const auto* batch = std::get_if<LogBatch>(&message)) {
    send_logs_(*batch);
  } else if (const auto* task = std::get_if<KeptReplica>(&message); task != nullptr && task->status.exit) {
    build.exit = task->status.exit;
    build.link->send(ForgetReplica{task->status.replica});
  }
}

void ImageBuilds::conclude(std::list<Build>::iterator build, const std::string& failure) {
  const Path draft = workshop_folder(services_.machine, build->occupant.tenant.id) / build->sandbox.text();
  const auto adopt = [draft, destination = build->destination, built = verdict_on(build->exit, failure)] {
    Result<> adopted = built ? adopt_environment(draft, destination) : built;
    log::if_failed(remove_tree(draft));
    return adopted;
  };
  services_.workers.run(services_.loop, adopt, [this, build](const Result<>& result) {
    const auto waiters = std::move(build->waiters);
    builds_.erase(build);
    for (const auto& [waiter, done] : waiters) {
      done(result);
    }
    start_next();
  });
}

}  // namespace stoker
