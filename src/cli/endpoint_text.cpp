#include "cli/endpoint_text.h"

#include <algorithm>

#include "base/text.h"
#include "base/unit_text.h"
#include "cli/console.h"

namespace stoker::cli {
namespace {

using Rows = std::vector<std::vector<std::string>>;

constexpr std::size_t kMaxExitsShown = 5;

std::string age(Time then, Time now) {
  return to_rough_text(std::max(now - then, Duration{}));
}

Duration total_of(const StartReport& start) {
  Duration total{};
  for (const Phase& phase : start.phases) {
    total += phase.duration;
  }
  return total;
}

std::string tier_and_time(const StartReport& start) {
  // "parked in 37 ms" would read as the time that parking took.
  const std::string_view how = start.tier == Tier::Parked ? "resumed" : to_text(start.tier);
  return fmt::format("{} in {}", how, to_rough_text(total_of(start)));
}

std::string describe(const ScalePolicy& scale) {
  return fmt::format("{} to {} replicas, keep_warm {}", scale.min_replicas, scale.max_replicas,
                     scale.keep_warm ? to_text(*scale.keep_warm) : "auto");
}

std::string state_of(const api::ReplicaView& replica) {
  if (replica.parked_memory) {
    return fmt::format("parked in {}", to_rough_text(*replica.parked_memory));
  }
  return replica.resuming ? "resuming" : enum_name(replica.state);
}

std::string tiers_section(const std::vector<api::TierView>& tiers) {
  Rows rows;
  for (const api::TierView& each : tiers) {
    rows.push_back(
        {std::string(to_text(each.tier)),
         fmt::format("{}{}{}", each.usable ? "yes" : "no", each.reason.empty() ? "" : ": ", each.reason)});
  }
  return tiers.empty() ? "" : "\nTiers that it can use\n" + indented(table(rows), "  ");
}

std::string replicas_section(const std::vector<api::ReplicaView>& replicas, Time now) {
  Rows rows{{"ID", "REVISION", "NODE", "STATE", "CALLS", "AGE", "START", "GPUS"}};
  std::string notes;
  for (const api::ReplicaView& replica : replicas) {
    const std::optional<StartReport>& start = replica.start;
    rows.push_back({replica.id.text(), std::to_string(replica.revision), replica.node, state_of(replica),
                    std::to_string(replica.in_flight), age(replica.created, now),
                    start ? tier_and_time(*start) : "-", replica.gpus.empty() ? "-" : replica.gpus});
    if (start && !start->note.empty()) {
      notes += fmt::format("{}: {}\n", replica.id, start->note);
    }
  }
  return replicas.empty() ? "" : "\nReplicas\n" + indented(table(rows) + notes, "  ");
}

std::string templates_section(const std::vector<api::TemplateView>& templates) {
  std::string text;
  for (const api::TemplateView& each : templates) {
    text += fmt::format("  On {}: {}", each.node, enum_name(each.state));
    if (each.state == TemplateState::Ready) {
      text += fmt::format(", {}{}", to_rough_text(each.memory), each.snapshot ? ", with a snapshot" : "");
    }
    text += "\n" + indented(each.note, "    ");
  }
  return text.empty() ? "" : "\nTemplates\n" + text;
}

std::string exits_section(const api::EndpointView& endpoint, Time now) {
  std::string text;
  std::string shown = endpoint.reason;
  for (std::size_t i = 0; i < std::min(endpoint.exits.size(), kMaxExitsShown); ++i) {
    const api::ReplicaView& replica = endpoint.exits[i];
    const Exit exit = replica.exit.value_or(Exit{.time = replica.created});
    std::string kind = enum_name(exit.kind);
    std::ranges::replace(kind, '_', ' ');
    // For these two, the code is that of Stoker's own signal.
    const bool has_code = exit.code && exit.kind != ExitKind::Stopped && exit.kind != ExitKind::ParkFailed;
    text += fmt::format("  {} of revision {}, {} ago: {}{}\n", replica.id, replica.revision,
                        age(exit.time, now), kind, has_code ? fmt::format(" (code {})", *exit.code) : "");
    // A crash loop repeats one traceback.
    if (exit.kind != ExitKind::Stopped && !shown.contains(trim(exit.message))) {
      text += indented(exit.message, "    ");
      shown += exit.message;
    }
  }
  return text.empty() ? "" : "\nRecent exits\n" + text;
}

}  // namespace

std::string describe(const ResourceRequest& resources) {
  return fmt::format("{} CPU{}, {} of memory{}, {}", to_text(resources.cpu_reserved()),
                     resources.cpu ? "" : " or more", to_text(resources.memory_reserved()),
                     resources.memory ? "" : " or more", stoker::describe(resources.gpu));
}

std::string command_line_of(const Workload& workload) {
  std::vector<std::string> words = workload.command;
  words.insert(words.end(), workload.args.begin(), workload.args.end());
  return workload.python ? workload.python->entry : fmt::format("{}", fmt::join(words, " "));
}

std::string describe(const StartReport& start) {
  std::vector<std::string> phases;
  phases.reserve(start.phases.size());
  for (const Phase& phase : start.phases) {
    phases.push_back(fmt::format("{} {}", phase.name, to_rough_text(phase.duration)));
  }
  std::string text(to_text(start.tier));
  if (!phases.empty()) {
    text += fmt::format(" in {} ({})", to_rough_text(total_of(start)), fmt::join(phases, ", "));
  }
  return start.note.empty() ? text : text + "\n" + start.note;
}

std::string describe(const std::vector<api::EndpointView>& endpoints) {
  Rows rows{{"NAME", "STATE", "NEXT CALL", "REVISION", "REPLICAS", "PARKED", "IN FLIGHT", "QUEUED", "URL"}};
  for (const api::EndpointView& each : endpoints) {
    const auto parked = std::ranges::count(each.replicas, ReplicaState::Parked, &api::ReplicaView::state);
    rows.push_back({each.name, enum_name(each.state), std::string(to_text(each.tier)),
                    std::to_string(each.revision), std::to_string(std::ssize(each.replicas) - parked),
                    std::to_string(parked), std::to_string(each.in_flight), std::to_string(each.queued),
                    each.url});
  }
  return table(rows);
}

std::string describe(const api::EndpointView& endpoint, Time now) {
  const EndpointSpec& spec = endpoint.spec;
  const Workload& workload = spec.workload;
  const std::string head = table({
      {"Name", endpoint.name},
      {"URL", endpoint.url},
      {"State", enum_name(endpoint.state)},
      {"Next call", std::string(to_text(endpoint.tier))},
      {"Revision", std::to_string(endpoint.revision)},
      {"Runs", command_line_of(workload)},
      {"Resources", cli::describe(workload.resources)},
      {"Scale", describe(spec.scale)},
      {"Calls", fmt::format("{} in flight, {} queued, up to {} for each replica", endpoint.in_flight,
                            endpoint.queued, spec.calls.concurrency)},
  });
  const std::string reason = endpoint.reason.empty() ? "" : "\nReason\n" + indented(endpoint.reason, "  ");
  return head + reason + tiers_section(endpoint.tiers) + replicas_section(endpoint.replicas, now) +
         templates_section(endpoint.templates) + exits_section(endpoint, now);
}

}  // namespace stoker::cli
