#include "roles/agent/requirements.h"

#include <sys/statvfs.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <functional>
#include <map>

#include "base/text.h"
#include "base/unit_text.h"
#include "platform/gpu/driver.h"
#include "platform/gpu/wait_for.h"
#include "platform/image/host_image.h"
#include "platform/os/process.h"
#include "platform/sandbox/cgroup.h"
#include "platform/sandbox/gang_link.h"
#include "platform/sandbox/network.h"
#include "roles/agent/requirements_probes.h"

namespace stoker {
namespace {

using Version = std::pair<std::int64_t, std::int64_t>;

constexpr Version kOldestKernel{5, 15};
constexpr Version kOldestPython{3, 10};
constexpr Bytes kLeastFreeDisk = gibibytes(1);
constexpr Bytes kComfortableFreeDisk = gibibytes(20);  // PyTorch with CUDA takes about 7, before any weights

bool is_root() {
  return geteuid() == 0;
}

// The first two numbers of "6.8.0-45-generic".
Version parse_version(std::string_view text) {
  const auto [first, rest] = cut(text, '.');
  const std::string_view second = rest.substr(0, rest.find_first_not_of("0123456789"));
  return {parse_integer(first).value_or(0), parse_integer(second).value_or(0)};
}

std::string first_line(std::string_view text) {
  return std::string(cut(trim(text), '\n').first);
}

std::string quoted_for_shell(std::string_view word) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 || std::string_view("-_./:=,@+").contains(static_cast<char>(letter));
  };
  if (std::ranges::all_of(word, is_plain)) {
    return std::string(word);
  }
  std::string text = "'";
  for (const char letter : word) {
    text += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  }
  return text + "'";
}

// sudo has a PATH of its own, so the program gets its whole path.
std::string own_command_with_sudo() {
  const std::string arguments = read_file("/proc/self/cmdline").value_or("");
  std::string command = fmt::format("sudo {}", quoted_for_shell(own_executable().native()));
  for (const std::string_view argument : split(cut(arguments, '\0').second, '\0')) {
    command += fmt::format(" {}", quoted_for_shell(argument));
  }
  return command;
}

// An error's own advice, after a semicolon, replaces the finding's general next step.
Finding from_message(Finding finding, std::string_view message) {
  const auto [cause, advice] = cut(message, ';');
  finding.detail = cause;
  if (!advice.empty()) {
    finding.next_step = trim(advice);
  }
  return finding;
}

Finding examine_user() {
  if (is_root()) {
    return {"root", Verdict::Good, "running as root"};
  }
  return {"root", Verdict::Bad, "a node needs root, to make namespaces, cgroups and network links",
          fmt::format("run `{}`", own_command_with_sudo())};
}

Finding examine_kernel() {
  utsname system{};
  uname(&system);
  const std::string name = fmt::format("Linux {}", static_cast<const char*>(system.release));
  if (parse_version(system.release) >= kOldestKernel) {
    return {"kernel", Verdict::Good, name};
  }
  return {"kernel", Verdict::Bad, fmt::format("{} is too old", name),
          fmt::format("upgrade to {}.{} or later", kOldestKernel.first, kOldestKernel.second)};
}

Finding examine_program(const std::string& name, std::string_view package) {
  if (const std::optional<Path> path = find_program(name)) {
    return {name, Verdict::Good, *path};
  }
  return {name, Verdict::Bad, fmt::format("{} is not installed", name),
          fmt::format("run `sudo apt-get install {}`", package)};
}

Finding examine_cgroups() {
  const Result<Cgroup> base = Cgroup::find_base();
  if (base) {
    return judge_cgroups(*base);
  }
  return from_message(
      {"cgroups", Verdict::Bad, {}, "mount /sys/fs/cgroup with the cpu, memory and pids controllers"},
      base.error().message);
}

Finding examine_user_namespace_limit() {
  const Result<std::string> limit = read_file("/proc/sys/user/max_user_namespaces");
  if (limit && trim(*limit) != "0") {
    return {"user namespaces", Verdict::Good, "allowed"};
  }
  return {"user namespaces", Verdict::Bad, "user namespaces are turned off",
          "run `sudo sysctl user.max_user_namespaces=16384`"};
}

// `works` is the finding if the probe passes, with the step to take if it does not.
Finding probe_as_root(Finding works, const std::function<Result<>()>& probe) {
  if (!is_root()) {
    return {works.subject, Verdict::Warning, "not checked, since that needs root",
            "run this again with sudo"};
  }
  if (const Result<> tried = probe(); !tried) {
    return {works.subject, Verdict::Bad, first_line(tried.error().message), works.next_step};
  }
  works.next_step.clear();
  return works;
}

Finding examine_user_namespaces() {
  Finding limit = examine_user_namespace_limit();
  if (limit.verdict != Verdict::Good) {
    return limit;
  }
  limit.next_step = "run Stoker on the machine itself, or in a privileged container";
  return probe_as_root(limit, try_user_namespace);
}

Finding examine_overlay(const Path& data_dir) {
  return probe_as_root(
      {"overlayfs", Verdict::Good, fmt::format("works in {}", data_dir),
       "give --data-dir a folder on ext4, XFS or Btrfs; if it is on one, run `sudo modprobe overlay`"},
      [&] { return try_overlay(data_dir).context(data_dir.native()); });
}

Finding examine_veth() {
  return probe_as_root({"veth", Verdict::Good, "sandboxes can have network links",
                        "run `sudo modprobe veth`; a container must be privileged"},
                       try_veth);
}

// Without it a node still runs endpoints and lone workers.
Finding examine_vxlan() {
  Finding finding = probe_as_root(
      {"vxlan", Verdict::Good,
       fmt::format("gangs can have networks; nodes must reach each other on UDP port {}", kGangTunnelPort),
       "run `sudo modprobe vxlan`, or jobs with several workers will fail on this node"},
      try_gang_link);
  finding.verdict = std::min(finding.verdict, Verdict::Warning);
  return finding;
}

Finding examine_firewall() {
  if (!find_program("nft")) {
    return {"firewall", Verdict::Warning, "not checked, since that needs nft", "install nft"};
  }
  return probe_as_root(
      {"firewall", Verdict::Good, "the kernel takes the sandboxes' rules",
       "use a kernel with the modules nft_masq, nft_fib_inet, nft_reject_inet and nft_ct, and "
       "reboot if the kernel was upgraded; a container must be privileged"},
      try_firewall);
}

Finding examine_subnet(const std::string& subnet) {
  if (const Result<> checked = check_sandbox_subnet(subnet); !checked) {
    return from_message({"subnet", Verdict::Bad, {}, "give --sandbox-subnet another"},
                        checked.error().message);
  }
  return {"subnet", Verdict::Good, fmt::format("{} is free for sandboxes", subnet)};
}

Finding examine_python() {
  const std::string next_step =
      fmt::format("install Python {}.{} or later as {}, which Python endpoints on the host image run on",
                  kOldestPython.first, kOldestPython.second, kSystemPython);
  const Result<std::string> output = run_program({std::string(kSystemPython), "--version"});
  if (!output) {
    return {"python", Verdict::Bad, first_line(output.error().message), next_step};
  }
  const std::string name = first_line(*output);
  if (parse_version(cut(name, ' ').second) < kOldestPython) {
    return {"python", Verdict::Bad, fmt::format("{} is too old", name), next_step};
  }
  return {"python", Verdict::Good, name};
}

Finding examine_uv() {
  if (const std::optional<Path> path = find_program("uv")) {
    return {"uv", Verdict::Good, *path};
  }
  return {"uv", Verdict::Warning, "uv is not installed, so images with pip_install cannot be built",
          "install it (`pipx install uv`), and put it in /usr/local/bin or beside the stoker executable"};
}

Finding examine_disk(const Path& data_dir) {
  const Path folder = nearest_existing_folder(data_dir);
  const std::string next_step = "free some space, or give --data-dir a folder on a larger disk";
  struct statvfs disk{};
  if (const Result<> asked = check_call(statvfs(folder.c_str(), &disk), "measure {}", folder); !asked) {
    return {"disk", Verdict::Warning, asked.error().message, "check that the data folder can be read"};
  }
  const Bytes free{static_cast<std::int64_t>(disk.f_bavail * disk.f_frsize)};
  const std::string detail = fmt::format("{} free for {}", to_rough_text(free), data_dir);
  if (free >= kComfortableFreeDisk) {
    return {"disk", Verdict::Good, detail};
  }
  return {"disk", free < kLeastFreeDisk ? Verdict::Bad : Verdict::Warning, detail, next_step};
}

Finding gpu_problem(Verdict verdict, std::string_view message) {
  return from_message({"GPUs", verdict, {}, "check that `nvidia-smi` works"}, message);
}

// It only asks the driver: a diagnostic could take memory from a replica.
std::vector<Finding> examine_gpu_health(const GpuInventory& inventory) {
  EventLoop loop;
  const std::unique_ptr<GpuDriver> driver = GpuDriver::open(loop, inventory, [](const XidEvent&) {});
  const Result<std::vector<GpuSample>> samples =
      wait_for<std::vector<GpuSample>>(loop, [&](auto done) { driver->sample(std::move(done)); });
  if (!samples) {
    return {gpu_problem(Verdict::Warning, samples.error().message)};
  }
  std::vector<Finding> findings;
  for (const GpuSample& sample : *samples) {
    if (sample.fault) {
      findings.push_back(
          gpu_problem(Verdict::Warning, fmt::format("{}: {}", sample.reading.uuid, *sample.fault)));
    }
  }
  return findings;
}

std::vector<Finding> examine_gpus() {
  const Result<GpuInventory> inventory = discover_gpus(std::nullopt);
  if (!inventory) {
    return {gpu_problem(Verdict::Bad, inventory.error().message)};
  }
  std::map<std::string, int> counts;
  for (const NodeGpu& found : inventory->gpus) {
    ++counts[found.gpu.model];
  }
  std::vector<std::string> groups;
  groups.reserve(counts.size());
  for (const auto& [model, count] : counts) {
    groups.push_back(fmt::format("{}x{}", count, model));
  }
  std::vector<Finding> findings;
  if (groups.empty()) {
    findings.push_back({"GPUs", Verdict::Warning, "no usable NVIDIA GPU was found",
                        "to try Stoker without one, run `stoker up --simulate-gpus 2xA100-80GB`"});
  } else {
    findings.push_back({"GPUs", Verdict::Good,
                        fmt::format("{}, driver {}", fmt::join(groups, ", "), inventory->driver_version)});
  }
  if (!inventory->checkpoints_note.empty()) {
    const bool parks = inventory->checkpoints != Checkpoints::Unsupported;
    findings.push_back({"GPU parking", parks ? Verdict::Good : Verdict::Warning, inventory->checkpoints_note,
                        parks ? "" : "upgrade the driver, or idle replicas will be stopped and not parked"});
  }
  for (const NodeGpu& found : inventory->gpus) {
    if (found.gpu.mig_mode == MigMode::On) {
      findings.push_back({"MIG", Verdict::Good,
                          fmt::format("GPU {} is in MIG mode, so it serves only slices", found.gpu.index)});
    }
  }
  std::ranges::move(examine_gpu_health(*inventory), std::back_inserter(findings));
  for (const std::string& warning : inventory->warnings) {
    findings.push_back(gpu_problem(Verdict::Warning, warning));
  }
  return findings;
}

}  // namespace

Finding judge_cgroups(const Cgroup& base) {
  if (!base.check_can_freeze()) {
    return {"cgroups", Verdict::Warning, "v1 without the freezer, so no replica can be parked",
            "mount that hierarchy at /sys/fs/cgroup/freezer"};
  }
  return {"cgroups", Verdict::Good, base.is_v2() ? "v2" : "v1"};
}

std::vector<Finding> examine_machine(const Path& data_dir, const std::string& sandbox_subnet) {
  std::vector<Finding> findings{examine_user(),
                                examine_kernel(),
                                examine_program("crun", "crun"),
                                examine_program("nft", "nftables"),
                                examine_cgroups(),
                                examine_user_namespaces(),
                                examine_overlay(data_dir),
                                examine_veth(),
                                examine_vxlan(),
                                examine_firewall(),
                                examine_subnet(sandbox_subnet),
                                examine_python(),
                                examine_uv(),
                                examine_disk(data_dir)};
  std::ranges::move(examine_gpus(), std::back_inserter(findings));
  return findings;
}

Result<> check_requirements() {
  std::vector<std::string> problems;
  for (const Finding& finding :
       {examine_user(), examine_kernel(), examine_program("crun", "crun"), examine_program("nft", "nftables"),
        examine_cgroups(), examine_user_namespace_limit()}) {
    if (finding.verdict == Verdict::Bad) {
      problems.push_back(fmt::format("{}; {}", finding.detail, finding.next_step));
    }
  }
  if (problems.empty()) {
    return {};
  }
  return fail(is_root() ? ErrorCode::Unavailable : ErrorCode::Forbidden, "{}", fmt::join(problems, "\n"));
}

}  // namespace stoker
