#include "platform/sandbox/runtime.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/text.h"
#include "platform/os/log.h"
#include "platform/os/process.h"
#include "protocol/oci_config.h"

namespace stoker {
namespace {

// Inside the user namespace the runtime is a stranger, who cannot enter the data folder. So what it needs is
// bound below a place that anyone can enter, that every machine has, and that we can do without for a moment.
constexpr const char* kStage = "/dev/shm";

struct Staged {
  Fd source;
  bool is_folder = false;
  std::optional<std::pair<Fd, Fd>> scratch;  // an overlay's upper and work folders
};

std::string path_of(const Fd& fd) {
  return fmt::format("/proc/self/fd/{}", fd.get());
}

Result<Fd> make_and_open(const Path& folder, uid_t owner) {
  TRY(make_folder(folder));
  TRY(set_owner(folder, owner));
  return open_file(folder, O_PATH);
}

// Sources are opened before the stage covers anything.
Result<Staged> open_source(const Mount& mount, const Path& scratch, uid_t owner) {
  std::error_code ignored;
  Staged staged{TRY(open_file(mount.source, O_PATH)), std::filesystem::is_directory(mount.source, ignored)};
  if (mount.mode == MountMode::Scratch) {
    Fd upper = TRY(make_and_open(scratch / "upper", owner));
    staged.scratch.emplace(std::move(upper), TRY(make_and_open(scratch / "work", 0)));
  }
  return staged;
}

Result<> stage(const Staged& staged, const Path& place) {
  TRY(staged.is_folder ? make_folder(place) : replace_file(place, ""));
  if (!staged.scratch) {
    return check_call(
        mount(path_of(staged.source).c_str(), place.c_str(), nullptr, MS_BIND | MS_REC, nullptr), "bind it");
  }
  // `volatile` spares the flush of the whole file system when the sandbox ends.
  const std::string options =
      fmt::format("lowerdir={},upperdir={},workdir={},volatile", path_of(staged.source),
                  path_of(staged.scratch->first), path_of(staged.scratch->second));
  return check_call(mount("overlay", place.c_str(), "overlay", 0, options.c_str()),
                    "mount an overlay (the data folder must be on a local file system, such as ext4 or XFS)");
}

Result<> enter_own_mount_namespace() {
  TRY(check_call(unshare(CLONE_NEWNS), "make a mount namespace"));
  TRY(check_call(mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr), "make mounts private"));
  // crun refuses a machine with both kinds of cgroup, even when it is to manage none.
  if (path_exists("/sys/fs/cgroup/unified/cgroup.procs")) {
    TRY(check_call(umount2("/sys/fs/cgroup/unified", MNT_DETACH), "hide the unified cgroup hierarchy"));
  }
  return {};
}

Result<pid_t> run_runtime(const SandboxConfig& sandbox, const Path& state, const Fd& init_socket) {
  // The runtime gives its standard streams to the sandbox's user, so they must not be anything shared.
  const Fd output = TRY(take_fd(memfd_create("runtime", MFD_CLOEXEC), "make a file in memory"));
  const Path pid_file = Path(kStage) / "init.pid";
  const Command command{
      sandbox.runtime,
      {sandbox.runtime, "--root", state, "--cgroup-manager=disabled", "run", "--detach", "--no-new-keyring",
       "--preserve-fds", "1", "--bundle", kStage, "--pid-file", pid_file, sandbox.id.text()},
      {output.get(), output.get(), output.get(), init_socket.get()}};
  const int code = wait_for_exit(TRY(spawn(command)));
  log::if_failed(remove_tree(state / sandbox.id.text()));  // we watch init ourselves, and need only its cache
  if (code != 0) {
    lseek(output.get(), 0, SEEK_SET);
    return fail(ErrorCode::Internal, "{} failed: {}", sandbox.runtime,
                trim(read_all(output.get(), kibibytes(16)).value_or("")));
  }
  return static_cast<pid_t>(parse_integer(trim(TRY(read_file(pid_file)))).value_or(0));
}

// Only the owner of a network namespace may mount its sysfs. The node's own /sys would bring its cgroups
// along.
Result<Mount> stage_node_sysfs() {
  const Path place = Path(kStage) / "sys";
  TRY(make_folder(place));
  TRY(check_call(
      mount("sysfs", place.c_str(), "sysfs", MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC, nullptr),
      "mount a sysfs"));
  return Mount{place, "/sys"};
}

Result<pid_t> launch_from_stage(SandboxConfig sandbox, const std::vector<Staged>& sources,
                                const Fd& init_socket) {
  for (std::size_t i = 0; i < sources.size(); ++i) {
    const Path place = Path(kStage) / std::to_string(i);
    TRY(stage(sources[i], place).context(sandbox.mounts[i].source));
    sandbox.mounts[i].source = place;
  }
  const auto take_last = [&] {
    std::string source = sandbox.mounts.back().source;
    sandbox.mounts.pop_back();
    return source;
  };
  const Path state = take_last();
  const Path root = take_last();
  if (sandbox.host_network) {
    sandbox.mounts.push_back(TRY(stage_node_sysfs()));
  }
  TRY(replace_file(Path(kStage) / "config.json", oci_config_json(sandbox, root.native())));
  return run_runtime(sandbox, state, init_socket);
}

}  // namespace

Result<pid_t> launch_sandbox(const SandboxConfig& sandbox, const SandboxFolder& folder,
                             const Fd& init_socket) {
  TRY(check_call(prctl(PR_SET_CHILD_SUBREAPER, 1), "adopt orphans"));
  TRY(enter_own_mount_namespace());

  SandboxConfig staged = sandbox;
  staged.mounts.insert(staged.mounts.begin(),
                       {{sandbox.init, std::string(kInitPath)}, {folder.tmp(), "/tmp", MountMode::Writable}});
  // These two are staged like mounts, and then taken off the list.
  staged.mounts.push_back({folder.root(), "", MountMode::Writable});
  staged.mounts.push_back({sandbox.runtime_state, "", MountMode::Writable});

  std::vector<Staged> sources;
  sources.reserve(staged.mounts.size());
  for (const Mount& mount : staged.mounts) {
    const Path scratch = folder.path() / "scratch" / std::to_string(sources.size());
    sources.push_back(TRY(open_source(mount, scratch, static_cast<uid_t>(sandbox.first_user_id))));
  }
  TRY(check_call(mount("stage", kStage, "tmpfs", MS_NOSUID, "mode=755"), "mount a tmpfs on {}", kStage));
  Result<pid_t> init = launch_from_stage(std::move(staged), sources, init_socket);
  TRY(check_call(umount2(kStage, MNT_DETACH), "unmount the tmpfs on {}", kStage));
  return init;
}

}  // namespace stoker
