// Gives up templates and parked replicas when the node's memory is short.

#include <algorithm>

#include "platform/os/clock.h"
#include "platform/os/log.h"
#include "roles/agent/memory_relief.h"
#include "roles/agent/sandboxes.h"

namespace stoker {
namespace {

constexpr Duration kReviewAfterChange = 1s;
constexpr Duration kReviewWhileParked = 2s;       // time enough for what was stopped to free its memory
constexpr Bytes kSandboxOverhead = mebibytes(8);  // its keeper, init and kernel objects

}  // namespace

// Later, to keep it off a start's path.
void Sandboxes::review_memory_soon() {
  if (!memory_review_.pending()) {
    memory_review_.after(kReviewAfterChange, [this] { keep_memory_in_budget(); });
  }
}

void Sandboxes::keep_memory_in_budget() {
  std::vector<scale::HeldTemplate> templates;
  for (const auto& [id, sandbox] : sandboxes_) {
    if (sandbox.template_status && !sandbox.retiring) {
      const bool in_use = std::ranges::any_of(replicas_, [&](const auto& entry) {
        return entry.second.sandbox == id && !entry.second.status.exit;
      });
      templates.push_back({sandbox.revision, sandbox.template_status->memory + kSandboxOverhead,
                           sandbox.template_status->time_saved, sandbox.last_used, in_use});
    }
  }
  std::vector<ParkedReplica> parked;
  for (const auto& [id, held] : replicas_) {
    if (held.status.parked() && held.resume_turn < held.status.turn) {
      parked.push_back({id, held.status.parked_memory, held.longest_start, held.last_heard});
    }
  }
  const MemoryRelief relief = relieve_memory(std::move(templates), parked, Machine::template_budget(),
                                             Machine::spare_memory(), now());
  for (const RevisionId revision : relief.templates) {
    log::info("dropping the template of revision {} to free memory", revision);
    handle(DropTemplate{revision});
  }
  for (const ReplicaId replica : relief.parked) {
    log::info("stopping parked replica {} to free memory", replica);
    note(replica, "it is stopped while parked, since its node is short of memory");
    handle(StopReplica{replica});
  }
  if (!parked.empty()) {
    memory_review_.after(kReviewWhileParked, [this] { keep_memory_in_budget(); });
  }
}

}  // namespace stoker
