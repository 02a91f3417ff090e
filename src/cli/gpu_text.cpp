#include "cli/gpu_text.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/unit_text.h"
#include "cli/console.h"

namespace stoker::cli {
namespace {

using api::GpuListing;
using Rows = std::vector<std::vector<std::string>>;

constexpr double kMilliwattsInWatt = 1000;

// In the order of their enumerations.
constexpr std::array<std::string_view, 4> kThrottleNames{"power cap", "heat", "hardware slowdown",
                                                         "power brake"};
constexpr std::array<std::string_view, 6> kPcieNames{"across sockets",        "within a NUMA node",
                                                     "through a host bridge", "through several switches",
                                                     "through one switch",    "on one board"};

template <typename T>
std::string figure(const std::optional<T>& value, std::string_view unit = "") {
  return value ? fmt::format("{}{}", *value, unit) : "-";
}

template <typename T>
std::string rough(const std::optional<T>& value) {
  return value ? to_rough_text(*value) : "-";
}

std::string watts(std::optional<std::int64_t> milliwatts) {
  return milliwatts ? fmt::format("{:.0f} W", static_cast<double>(*milliwatts) / kMilliwattsInWatt) : "-";
}

std::string ago(std::optional<Time> then, Time now) {
  return then ? to_rough_text(std::max(now - *then, Duration{})) + " ago" : "-";
}

std::string listed(const auto& parts, std::string_view separator = ", ") {
  return parts.empty() ? "none" : fmt::format("{}", fmt::join(parts, separator));
}

std::string section(std::string_view heading, const std::string& text) {
  return fmt::format("\n{}\n{}", heading, indented(text, "  "));
}

std::string model_of(const GpuListing& gpu) {
  const std::string_view mig = gpu.mig_mode == MigMode::On ? " (MIG)" : "";
  return figure(gpu.model, gpu.simulated ? " (simulated)" : mig);
}

std::string memory_allocated(const GpuListing& gpu) {
  return gpu.memory ? part_of(gpu.memory_allocated, *gpu.memory) : "-";
}

std::string throttling(const GpuReading& reading) {
  if (!reading.throttles) {
    return "-";
  }
  std::vector<std::string_view> names;
  for (const Throttle throttle : *reading.throttles) {
    names.push_back(kThrottleNames.at(std::to_underlying(throttle)));
  }
  return listed(names);
}

std::string parking(const GpuListing& gpu) {
  const std::string note = gpu.checkpoints_note.empty() ? "" : ": " + gpu.checkpoints_note;
  if (gpu.checkpoints == Checkpoints::Unsupported) {
    return "does not work" + note;
  }
  const bool moves = gpu.checkpoints == Checkpoints::SameModel;
  return fmt::format("works, and resumes on {}{}",
                     moves ? "any of the node's GPUs of this model" : "this GPU", note);
}

std::string readings_section(const GpuListing& gpu, Time now) {
  if (!gpu.read_at || gpu.stale) {
    return section("Readings", gpu.read_at ? "None are current; the last came " + ago(gpu.read_at, now)
                                           : "Its node has sent none");
  }
  const GpuReading& reading = gpu.reading;
  return section(fmt::format("Readings ({}{})", gpu.simulated ? "simulated, " : "", ago(gpu.read_at, now)),
                 table({{"Compute:", figure(reading.compute_pct, "%")},
                        {"Memory used:", rough(reading.memory_used)},
                        {"Used outside Stoker:", rough(reading.foreign_memory)},
                        {"Memory bandwidth:", figure(reading.memory_bandwidth_pct, "%")},
                        {"Encoder:", figure(reading.encoder_pct, "%")},
                        {"Decoder:", figure(reading.decoder_pct, "%")},
                        {"Temperature:", figure(reading.temperature_c, " C")},
                        {"Power:", watts(reading.power_mw)},
                        {"Power limit:", watts(reading.power_limit_mw)},
                        {"SM clock:", figure(reading.sm_clock_mhz, " MHz")},
                        {"Throttling:", throttling(reading)},
                        {"Last Xid:", figure(reading.last_xid)},
                        {"Last diagnostic:", ago(reading.last_diagnostic, now)},
                        {"Last scrub took:", rough(reading.last_scrub)}}));
}

std::string describe(const Slice& slice) {
  return fmt::format("{} at {}", slice.profile, slice.start);
}

std::string describe(const GpuGrant& grant) {
  if (grant.slice) {
    return "slice " + describe(*grant.slice);
  }
  const std::string compute = grant.compute == MilliGpu{} ? "" : ", compute " + to_text(grant.compute);
  return grant.whole ? "all of it" : to_rough_text(grant.memory) + compute;
}

std::string holders_section(const GpuListing& gpu) {
  Rows rows{{"NAME", "ID", "HOLDS", "MEMORY USED", "COMPUTE USED"}};
  for (const api::GpuHolderView& use : gpu.uses) {
    const std::string over = use.gpus > 1 && use.memory_used ? fmt::format(" over {} GPUs", use.gpus) : "";
    rows.push_back({use.tenant + "/" + use.name, use.id.text(), describe(use.grant),
                    rough(use.memory_used) + over, figure(use.compute_pct, "%")});
  }
  return gpu.uses.empty() ? "" : section("Held by", table(rows));
}

std::string mig_section(const GpuListing& gpu) {
  if (gpu.mig_profiles.empty()) {
    return "";
  }
  std::vector<std::string> profiles;
  std::vector<std::string> slices;
  profiles.reserve(gpu.mig_profiles.size());
  for (const MigProfile& profile : gpu.mig_profiles) {
    profiles.push_back(profile.name);
  }
  for (const api::GpuHolderView& use : gpu.uses) {
    if (use.grant.slice) {
      slices.push_back(describe(*use.grant.slice));
    }
  }
  std::string mode = gpu.mig_mode == MigMode::On ? "on" : "off";
  mode = gpu.mig_mode == MigMode::Either ? "as its work needs" : mode;
  mode += gpu.mig_mode_stuck.empty() ? "" : ", and would not change: " + gpu.mig_mode_stuck;
  return section("MIG",
                 table({{"Mode:", mode}, {"Profiles:", listed(profiles)}, {"Slices:", listed(slices)}}));
}

std::string links_section(const GpuListing& gpu) {
  Rows rows{{"TO GPU", "NVLINKS", "PCIE"}};
  for (const GpuLink& link : gpu.links) {
    rows.push_back({std::to_string(link.peer), std::to_string(link.nvlinks),
                    std::string(kPcieNames.at(std::to_underlying(link.pcie)))});
  }
  return gpu.links.empty() ? "" : section("Links", table(rows));
}

std::string quarantine_section(const GpuListing& gpu, Time now) {
  if (!gpu.quarantine) {
    return "";
  }
  return section("Quarantined " + ago(gpu.quarantine->since, now), reason_and_next_step(gpu));
}

}  // namespace

std::string reason_and_next_step(const GpuListing& gpu) {
  const auto& [reason, since, next_step] = gpu.quarantine.value();
  return reason.contains("stoker gpu release") ? reason : reason + "\n" + next_step;
}

std::string name_of(const GpuListing& gpu) {
  return gpu.index ? fmt::format("{}:{}", gpu.node, *gpu.index) : gpu.id;
}

std::string state_of(const GpuListing& gpu) {
  std::string state = enum_name(gpu.state);
  std::ranges::replace(state, '_', ' ');
  return gpu.state == api::GpuState::Strained ? fmt::format("{} ({})", state, gpu.reason) : state;
}

std::string part_of(Bytes part, Bytes whole) {
  return fmt::format("{} of {}", to_rough_text(part), to_rough_text(whole));
}

std::string describe(const std::vector<GpuListing>& gpus) {
  Rows rows{{"NODE", "GPU", "MODEL", "STATE", "MEMORY ALLOCATED", "COMPUTE ALLOCATED", "MEMORY USED", "BUSY",
             "TEMP", "POWER", "HELD BY"}};
  std::string notes;
  for (const GpuListing& gpu : gpus) {
    const GpuReading& reading = gpu.reading;
    rows.push_back({gpu.node, figure(gpu.index), model_of(gpu), state_of(gpu), memory_allocated(gpu),
                    gpu.index ? to_text(gpu.compute_allocated) : "-", rough(reading.memory_used),
                    figure(reading.compute_pct, "%"), figure(reading.temperature_c, " C"),
                    watts(reading.power_mw), listed(gpu.holders, ",")});
    if (gpu.quarantine) {
      const std::string gone = gpu.index ? "" : fmt::format(", which {} no longer has,", gpu.node);
      notes += fmt::format("{}{} is quarantined: {}\n", name_of(gpu), gone, gpu.quarantine->reason);
    }
  }
  return notes.empty() ? table(rows) : table(rows) + "\n" + notes;
}

std::string describe(const GpuListing& gpu, Time now) {
  if (!gpu.index) {
    return table({{"UUID:", gpu.id},
                  {"Node:", gpu.node + ", which no longer has it"},
                  {"State:", state_of(gpu)}}) +
           quarantine_section(gpu, now);
  }
  const std::string head = table({{"Name:", name_of(gpu)},
                                  {"UUID:", gpu.id},
                                  {"Model:", model_of(gpu)},
                                  {"State:", state_of(gpu)},
                                  {"Driver:", figure(gpu.driver)},
                                  {"NUMA node:", figure(gpu.numa_node)},
                                  {"Memory allocated:", memory_allocated(gpu)},
                                  {"Compute allocated:", to_text(gpu.compute_allocated)},
                                  {"Parking:", parking(gpu)}});
  return head + quarantine_section(gpu, now) + holders_section(gpu) + readings_section(gpu, now) +
         mig_section(gpu) + links_section(gpu);
}

}  // namespace stoker::cli
