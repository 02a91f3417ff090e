#include "roles/agent/requirements_probes.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include <functional>
#include <thread>

#include "platform/os/crypto.h"
#include "platform/os/log.h"
#include "platform/os/process.h"
#include "platform/sandbox/firewall.h"
#include "platform/sandbox/gang_link.h"
#include "platform/sandbox/network.h"

namespace stoker {
namespace {

constexpr std::string_view kProbeInstance = "0000";

// Namespaces of these kinds belong to a thread, so the rest of the process stays where it is.
Result<> in_new_namespace(int kind, const std::function<Result<>()>& work) {
  Result<> result;
  std::thread([&] {
    result = check_call(unshare(kind), "make a namespace");
    if (result) {
      result = work();
    }
  }).join();
  return result;
}

// The options have relative paths because a comma or a colon in a path would end it.
Result<> mount_overlay_in(const Path& folder) {
  TRY(check_call(chdir(folder.c_str()), "enter {}", folder));
  // Where the root is no mount point, as in a chroot, this fails; the overlay is unmounted below in any case.
  mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr);
  for (const char* name : {"lower", "upper", "work", "merged"}) {
    TRY(make_folder(name));
  }
  TRY(check_call(mount("overlay", "merged", "overlay", 0, "lowerdir=lower,upperdir=upper,workdir=work"),
                 "mount an overlay there"));
  // The kernel mounts it read-only if it cannot use the work folder.
  Result<> written = make_folder("merged/probe").context("an overlay there is not writable");
  TRY(check_call(umount2("merged", MNT_DETACH), "unmount an overlay"));
  return written;
}

}  // namespace

Path nearest_existing_folder(const Path& path) {
  std::error_code ignored;
  Path folder = std::filesystem::absolute(path, ignored);
  while (folder.has_relative_path() && !std::filesystem::is_directory(folder, ignored)) {
    folder = folder.parent_path();
  }
  return folder;
}

// A process with threads cannot enter a user namespace, so a child tries.
Result<> try_user_namespace() {
  const pid_t child = fork();
  TRY(check_call(child, "start a process"));
  if (child == 0) {
    _exit(unshare(CLONE_NEWUSER) == 0 ? 0 : errno);
  }
  const int error = wait_for_exit(child);
  if (error != 0) {
    return errno_failure(error, "make a user namespace");
  }
  return {};
}

Result<> try_overlay(const Path& folder) {
  const Path scratch = nearest_existing_folder(folder) / fmt::format(".stoker-probe-{}", random_hex(8));
  TRY(make_folder(scratch, 0700));
  Result<> mounted = in_new_namespace(CLONE_NEWNS, [&] { return mount_overlay_in(scratch); });
  log::if_failed(remove_tree(scratch));
  return mounted;
}

Result<> try_veth() {
  return in_new_namespace(CLONE_NEWNET, []() -> Result<> {
    const Fd sandbox = TRY(open_file("/proc/thread-self/ns/net", O_RDONLY));
    TRY(check_call(unshare(CLONE_NEWNET), "make a namespace"));
    TRY(connect_sandbox(sandbox, link_prefix(kProbeInstance), kDefaultSandboxSubnet));
    return {};
  });
}

Result<> try_gang_link() {
  return in_new_namespace(CLONE_NEWNET, []() -> Result<> {
    const Fd sandbox = TRY(open_file("/proc/thread-self/ns/net", O_RDONLY));
    TRY(check_call(unshare(CLONE_NEWNET), "make a namespace"));
    return join_gang(sandbox, {.key = "probe", .node_addresses = {"127.0.0.1"}});
  });
}

Result<> try_firewall() {
  const std::string rules = TRY(firewall_rules(kProbeInstance, kDefaultSandboxSubnet, {}));
  return in_new_namespace(CLONE_NEWNET, [&]() -> Result<> {
    TRY(run_program({"nft", "-f", "-"}, rules));
    return {};
  });
}

}  // namespace stoker
