#include "protocol/oci_config.h"

#include <sched.h>
#include <sys/socket.h>

#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <cerrno>

#include "base/text.h"
#include "protocol/allowed_syscalls.h"

namespace stoker {
namespace {

using boost::json::array;
using boost::json::object;

// Splits at spaces.
array words(std::string_view text) {
  array list;
  for (const std::string_view word : split(text, ' ')) {
    list.emplace_back(word);
  }
  return list;
}

object mount(std::string_view type, std::string_view source, std::string_view target,
             std::string_view options) {
  return {{"type", type}, {"source", source}, {"destination", target}, {"options", words(options)}};
}

array mounts(const SandboxConfig& sandbox) {
  array list{
      mount("proc", "proc", "/proc", "nosuid nodev noexec"),
      mount("tmpfs", "tmpfs", "/dev", "nosuid mode=755 size=1m"),
      mount("devpts", "devpts", "/dev/pts", "nosuid noexec newinstance ptmxmode=0666 mode=0620"),
      mount("tmpfs", "shm", "/dev/shm",
            fmt::format("nosuid nodev mode=1777 size={}", sandbox.shared_memory.value)),
      mount("mqueue", "mqueue", "/dev/mqueue", "nosuid nodev noexec"),
  };
  if (!sandbox.host_network) {
    list.push_back(mount("sysfs", "sysfs", "/sys", "nosuid nodev noexec ro"));
  }
  for (const DeviceNode& device : sandbox.devices) {
    list.push_back(mount("bind", device.path, device.path, "bind nosuid noexec"));
  }
  for (const Mount& bind : sandbox.mounts) {
    const bool read_only = bind.mode == MountMode::ReadOnly;
    list.push_back(
        mount("bind", bind.source, bind.target, read_only ? "rbind nosuid nodev ro" : "rbind nosuid nodev"));
  }
  return list;
}

object allow_if(std::string_view name, object first_argument) {
  first_argument["index"] = 0;
  return {{"names", words(name)}, {"action", "SCMP_ACT_ALLOW"}, {"args", array{std::move(first_argument)}}};
}

object seccomp() {
  constexpr int kNewNamespace = CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER |
                                CLONE_NEWPID | CLONE_NEWNET;
  array rules{
      object{{"names", words(kAllowedSyscalls)}, {"action", "SCMP_ACT_ALLOW"}},
      object{{"names", words("mount umount2 pivot_root chroot setns unshare")}, {"action", "SCMP_ACT_ERRNO"}},
      // A filter cannot read clone3's flags. It has a rule because crun before 0.19 ignores the default's
      // errno, and glibc falls back to clone only on this one.
      object{{"names", words("clone3")}, {"action", "SCMP_ACT_ERRNO"}, {"errnoRet", ENOSYS}},
      allow_if("clone", {{"op", "SCMP_CMP_MASKED_EQ"}, {"value", kNewNamespace}, {"valueTwo", 0}}),
  };
  // Other families would load little-used kernel modules, or, like vsock, reach past the network namespace.
  for (const int family : {AF_UNIX, AF_INET, AF_INET6, AF_NETLINK}) {
    rules.push_back(allow_if("socket", {{"op", "SCMP_CMP_EQ"}, {"value", family}}));
  }
  return {{"defaultAction", "SCMP_ACT_ERRNO"},
          {"defaultErrnoRet", ENOSYS},
          // Before Linux 5.16 a filter otherwise turns on a mitigation that slows all the sandbox's code.
          {"flags", words("SECCOMP_FILTER_FLAG_SPEC_ALLOW")},
          {"syscalls", std::move(rules)}};
}

object process() {
  // What a program needs to change owner and user, and then to signal its workers. They count only inside the
  // user namespace.
  const array capabilities = words("CAP_CHOWN CAP_DAC_OVERRIDE CAP_FOWNER CAP_KILL CAP_SETGID CAP_SETUID");
  return {{"user", {{"uid", 0}, {"gid", 0}, {"umask", 022}}},
          {"args", words(kInitPath)},
          {"env", words("HOME=/root")},
          {"cwd", "/"},
          {"noNewPrivileges", true},
          {"capabilities",
           {{"bounding", capabilities}, {"effective", capabilities}, {"permitted", capabilities}}}};
}

object linux_section(const SandboxConfig& sandbox) {
  array namespaces;
  for (const auto& type : words("user pid mount ipc uts cgroup")) {
    namespaces.push_back(object{{"type", type}});
  }
  object settings;
  if (!sandbox.host_network) {
    namespaces.push_back(object{{"type", "network"}});
    settings["net.ipv4.ip_unprivileged_port_start"] = "0";
  }
  array ids;
  ids.push_back(object{{"containerID", 0}, {"hostID", sandbox.first_user_id}, {"size", kUserIdsPerTenant}});
  array hidden = words(
      "/proc/acpi /proc/interrupts /proc/kcore /proc/keys /proc/latency_stats /proc/sched_debug /proc/scsi "
      "/proc/timer_list /sys/devices/virtual/powercap /sys/firmware");
  for (const std::string& path : sandbox.hidden_paths) {
    hidden.emplace_back(path);
  }
  return {{"namespaces", std::move(namespaces)},
          {"uidMappings", ids},
          {"gidMappings", ids},
          {"sysctl", std::move(settings)},
          {"maskedPaths", std::move(hidden)},
          {"readonlyPaths", words("/proc/bus /proc/fs /proc/irq /proc/sys /proc/sysrq-trigger")},
          {"seccomp", seccomp()}};
}

}  // namespace

std::string oci_config_json(const SandboxConfig& sandbox, std::string_view root_folder) {
  return boost::json::serialize(object{{"ociVersion", "1.0.2"},
                                       {"hostname", sandbox.hostname},
                                       {"root", object{{"path", root_folder}}},
                                       {"process", process()},
                                       {"mounts", mounts(sandbox)},
                                       {"linux", linux_section(sandbox)}});
}

}  // namespace stoker
