#include "roles/agent/gpu_health.h"

#include <algorithm>

#include "platform/os/clock.h"
#include "platform/os/log.h"
#include "protocol/json.h"

namespace stoker {
namespace {

Result<GpuHealthRecord> load(const Path& file) {
  if (!path_exists(file)) {
    return GpuHealthRecord{};
  }
  return from_json<GpuHealthRecord>(TRY(read_file(file))).context(file.native());
}

}  // namespace

GpuHealth::GpuHealth(Path file, std::function<void(const GpuFault&)> report)
    : file_(std::move(file)), report_(std::move(report)) {
  // The server knows the quarantines too, so a record that is lost need not stop the node.
  const Result<GpuHealthRecord> loaded = load(file_);
  log::if_failed(loaded);
  record_ = loaded.value_or(GpuHealthRecord{});
  quarantined_.insert(record_.suspects.begin(), record_.suspects.end());
}

void GpuHealth::take_roll(const std::string& selection, const std::vector<std::string>& present) {
  if (record_.selection == selection && record_.present == present) {
    return;
  }
  const std::vector<std::string> before = std::exchange(record_.present, present);
  if (std::exchange(record_.selection, selection) == selection) {
    for (const std::string& gpu : before) {
      if (std::ranges::count(present, gpu) == 0) {
        raise(gpu, "it was missing when its node started",
              "Unless it was taken out, look in `dmesg` for why, and restart the machine");
      }
    }
  }
  save();
}

void GpuHealth::raise(const std::string& gpu, std::string_view cause, std::string_view remedy) {
  raise(gpu, fmt::format("{}. {}, then run `stoker gpu release {}`", cause, remedy, gpu));
}

void GpuHealth::raise(const std::string& gpu, std::string reason) {
  if (refusal(gpu)) {
    return;
  }
  const GpuFault fault{gpu, std::move(reason), now()};
  record_.faults.push_back(fault);
  save();
  log::warning("GPU {} gets no more work: {}", gpu, fault.reason);
  report_(fault);
}

void GpuHealth::obey(const std::vector<std::string>& quarantined) {
  quarantined_ = {quarantined.begin(), quarantined.end()};
  bool changed = std::erase_if(record_.faults,
                               [&](const GpuFault& fault) { return quarantined_.contains(fault.uuid); }) > 0;
  for (const std::string& gpu : quarantined_) {
    if (std::ranges::count(record_.suspects, gpu) == 0) {
      record_.suspects.push_back(gpu);
      changed = true;
    }
  }
  if (changed) {
    save();
  }
}

void GpuHealth::passed_diagnostic(const std::string& gpu) {
  if (awaits_diagnostic(gpu)) {
    std::erase(record_.suspects, gpu);
    save();
    log::info("GPU {} was released, and has passed its diagnostic", gpu);
  }
}

std::optional<std::string> GpuHealth::refusal(const std::string& gpu) const {
  if (const auto fault = std::ranges::find(record_.faults, gpu, &GpuFault::uuid);
      fault != record_.faults.end()) {
    return fmt::format("GPU {} is faulty: {}", gpu, fault->reason);
  }
  if (quarantined_.contains(gpu)) {
    return fmt::format("GPU {} is quarantined", gpu);
  }
  return std::nullopt;
}

bool GpuHealth::awaits_diagnostic(const std::string& gpu) const {
  return std::ranges::count(record_.suspects, gpu) > 0 && !refusal(gpu);
}

// A fault is often followed by a reboot that is not a clean one.
void GpuHealth::save() const {
  log::if_failed(replace_file(file_, to_json(record_), 0600, Sync::Yes));
}

}  // namespace stoker
