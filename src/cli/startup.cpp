#include "cli/startup.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/text.h"
#include "base/unit_text.h"
#include "core/model/name.h"
#include "platform/os/log.h"
#include "platform/os/process.h"
#include "platform/sandbox/subnet.h"
#include "protocol/admin_api.h"
#include "protocol/suggestion.h"

namespace stoker {
namespace {

constexpr Duration kDrainOnTerminate = 10min;
constexpr Duration kDrainOnInterrupt = 2s;
constexpr Duration kReplicasStop = 15s;
constexpr Duration kBeyondGrace = 10s;  // for a killed worker to go, and its last lines to be stored
constexpr Duration kEchoWindow = 1s;  // sudo and make each pass a Ctrl-C on, so a quick repeat means nothing
constexpr std::size_t kMaxNodeLabels = 64;
constexpr std::size_t kMaxLabelValue = 256;

Result<Fd> lock(const Path& folder, std::string_view name) {
  Result<Fd> held = lock_file(folder / name);
  if (!held && held.error().code == ErrorCode::Conflict) {
    return fail(ErrorCode::Conflict,
                "another Stoker is using {}. Stop it, or give this one its own --data-dir", folder);
  }
  return held;
}

Result<std::map<std::string, std::string>> parse_labels(const std::vector<std::string>& written) {
  if (written.size() > kMaxNodeLabels) {
    return fail(ErrorCode::InvalidInput, "the limit is {} labels; drop some", kMaxNodeLabels);
  }
  std::map<std::string, std::string> labels;
  for (const std::string& label : written) {
    const auto [key, value] = cut(label, '=');
    if (!label.contains('=')) {
      return fail(ErrorCode::InvalidInput, "{} is not KEY=VALUE; write it like rack=a", quote(label));
    }
    TRY(api::check_node_label_key(key));
    if (value.size() > kMaxLabelValue || to_valid_utf8(value) != value) {
      return fail(ErrorCode::InvalidInput, "the value of {} must be text of at most {} bytes", key,
                  kMaxLabelValue);
    }
    if (!labels.emplace(key, value).second) {
      return fail(ErrorCode::InvalidInput, "{} is given twice; keep one", key);
    }
  }
  return labels;
}

}  // namespace

Result<DataFolder> DataFolder::claim(const Path& given, User user) {
  umask(022);
  raise_open_files_limit();
  Result<> usable = make_folder(given, 0700);
  if (usable) {
    usable = check_call(access(given.c_str(), W_OK | X_OK), "write in {}", given);
  }
  if (!usable) {
    return fail(usable.error().code, "--data-dir: {}; give a folder that this user can write to",
                usable.error().message);
  }
  std::error_code ignored;
  DataFolder folder{std::filesystem::canonical(given, ignored)};
  if (user != User::Agent) {
    folder.locks.push_back(TRY(lock(folder.path, "lock")));
  }
  if (user != User::Server) {
    folder.locks.push_back(TRY(lock(folder.path, "node.lock")));
  }
  return folder;
}

Result<AgentOptions> node_options(const NodeFlags& flags, const std::string& default_address) {
  if (flags.name) {
    TRY(api::check_node_name(*flags.name).context("--name"));
  }
  TRY(check_name(flags.pool).context("--pool"));
  if (flags.address && parse_ipv4(*flags.address).value_or(0) == 0) {
    return fail(ErrorCode::InvalidInput,
                "--address: {} is not a machine's IPv4 address; write one like 10.0.0.5",
                quote(*flags.address));
  }
  return AgentOptions{.name = flags.name.value_or(host_name()),
                      .gpus = flags.gpus,
                      .simulate_gpus = flags.simulate_gpus,
                      .sandbox_subnet = flags.sandbox_subnet,
                      .pool = flags.pool,
                      .labels = TRY(parse_labels(flags.labels).context("--label")),
                      .address = flags.address.value_or(default_address)};
}

std::string host_of(std::string_view url) {
  const std::string_view authority = cut(url.substr(url.find("//") + 2), '/').first;
  return std::string(authority.starts_with('[') ? cut(authority.substr(1), ']').first
                                                : cut(authority, ':').first);
}

std::string describe_gpus(const Node& node) {
  std::vector<std::string> models;
  models.reserve(node.gpus.size());
  for (const Gpu& gpu : node.gpus) {
    models.push_back(gpu.simulated ? gpu.model + " (simulated)" : gpu.model);
  }
  return models.empty() ? "no GPUs" : fmt::format("GPUs: {}", fmt::join(models, ", "));
}

Duration time_to_exit(Duration longest_grace) {
  return std::max(kReplicasStop, longest_grace + kBeyondGrace);
}

Shutdown::Step Shutdown::note(int signal, Time now) {
  if (signal != SIGINT) {
    if (std::exchange(begun_, true)) {
      return Step::None;
    }
    log::info("stopping once the calls in flight are over; replicas run on for the next start");
    return Step::Drain;
  }
  if (!interrupted_) {
    begun_ = true;
    interrupted_ = now;
    log::info("stopping, and stopping every replica");
    return Step::Drain;
  }
  if (now - *interrupted_ < kEchoWindow) {
    return Step::None;
  }
  log::info("stopping at once");
  return Step::CutShort;
}

void Shutdown::tell_of_wait(Duration longest_grace, std::string_view what_ctrl_c_does) {
  if (longest_grace > Duration::zero()) {
    log::info("waiting up to {}, the longest grace, for workers to exit; Ctrl-C again {}",
              to_text(longest_grace), what_ctrl_c_does);
  }
}

Duration Shutdown::time_for_calls() const {
  return stops_replicas() ? kDrainOnInterrupt : kDrainOnTerminate;
}

}  // namespace stoker
