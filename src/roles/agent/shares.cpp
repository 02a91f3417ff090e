#include "roles/agent/shares.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>

#include "base/embedded_file.h"
#include "platform/os/log.h"
#include "roles/agent/embedded_shim.h"

namespace stoker::shares {
namespace {

constexpr std::string_view kShimPath = "/run/stoker/shim";
constexpr std::string_view kSharesPath = "/run/stoker/shares";  // the shim looks here by itself
constexpr std::string_view kTurnsPath = "/run/stoker/turns";

constexpr int kUnseenPartOfGpu = 32;  // as a divisor
constexpr Bytes kMostUnseen = gibibytes(1);

std::vector<GpuGrant> real_shares(const Machine& machine, const Allocation& allocation) {
  std::vector<GpuGrant> grants = allocation.gpus;
  std::erase_if(grants,
                [&](const GpuGrant& grant) { return !machine.driver_files || grant.whole || grant.slice; });
  return grants;
}

Path shares_folder(const Machine& machine, SandboxId sandbox) {
  return machine.sandbox_folder(sandbox).path() / "shares";
}

Path turns_folder(const Machine& machine) {
  return machine.folder / "turns";
}

// Running processes hold locks on these files, so one that exists is never replaced.
Result<> make_empty_file(const Path& path, mode_t mode) {
  const Fd file = TRY(open_file(path, O_RDONLY | O_CREAT, mode));
  return check_call(fchmod(file.get(), mode), "set the mode of {}", path);
}

Result<> write_limits(const Machine& machine, const Path& folder, const std::vector<GpuGrant>& grants) {
  TRY(make_folder(turns_folder(machine)));
  std::string lines;
  for (const GpuGrant& grant : grants) {
    TRY(make_empty_file(turns_folder(machine) / grant.uuid, 0444));
    lines += fmt::format("{} {} {} {}/{}\n", grant.uuid, grant.memory.value, grant.compute.value, kTurnsPath,
                         grant.uuid);
  }
  return replace_file(folder / "limits", lines);
}

}  // namespace

Result<> equip(const Machine& machine, SandboxConfig& config, const Allocation& allocation) {
  if (real_shares(machine, allocation).empty() ||
      std::ranges::count(config.mounts, kSharesPath, &Mount::target) > 0) {
    return {};
  }
  const std::string library = fmt::format("{}/{}\n", kShimPath, embedded_shim().front().path);
  const std::array<EmbeddedFile, 2> files{embedded_shim().front(), {"ld.so.preload", library}};
  const Path shim = TRY(unpack(files, machine.folder / "programs"));
  TRY(make_folder(shares_folder(machine, config.id)));
  TRY(make_folder(turns_folder(machine)));
  config.mounts.push_back({shim, std::string(kShimPath)});
  config.mounts.push_back({shim / "ld.so.preload", "/etc/ld.so.preload"});
  config.mounts.push_back({turns_folder(machine), std::string(kTurnsPath)});
  // The folders and the limits belong to the node's root, so the tenant can change only what is in a ledger.
  config.mounts.push_back({shares_folder(machine, config.id), std::string(kSharesPath), MountMode::Writable});
  return {};
}

Result<Environment> open(const Machine& machine, SandboxId sandbox, ReplicaId replica, uid_t owner,
                         const Allocation& allocation) {
  const std::vector<GpuGrant> grants = real_shares(machine, allocation);
  if (grants.empty()) {
    return Environment{};
  }
  const Path folder = shares_folder(machine, sandbox) / replica.text();
  TRY(make_folder(folder));
  // For all, since a server may hand its work to another user.
  for (const char* name : {"ledger", "cgroup"}) {
    TRY(make_empty_file(folder / name, 0666));
    TRY(set_owner(folder / name, owner));
  }
  TRY(write_limits(machine, folder, grants));
  return Environment{{"STOKER_SHARE", fmt::format("{}/{}", kSharesPath, replica.text())}};
}

Result<> move(const Machine& machine, SandboxId sandbox, ReplicaId replica, const Allocation& allocation) {
  const std::vector<GpuGrant> grants = real_shares(machine, allocation);
  if (grants.empty()) {
    return {};
  }
  return write_limits(machine, shares_folder(machine, sandbox) / replica.text(), grants);
}

void close(const Machine& machine, SandboxId sandbox, ReplicaId replica) {
  log::if_failed(remove_tree(shares_folder(machine, sandbox) / replica.text()));
}

Bytes tolerated(const Gpu& gpu, const GpuGrant& grant, int processes) {
  return grant.memory + std::min(gpu.memory / kUnseenPartOfGpu, kMostUnseen) * std::max(processes, 1);
}

}  // namespace stoker::shares
