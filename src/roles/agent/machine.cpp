#include "roles/agent/machine.h"

#include <sched.h>

#include <algorithm>

#include "base/embedded_sdk.h"
#include "base/text.h"
#include "platform/image/host_image.h"
#include "platform/os/crypto.h"
#include "platform/os/log.h"
#include "platform/sandbox/embedded_init.h"
#include "platform/sandbox/firewall.h"
#include "platform/sandbox/network.h"
#include "roles/agent/embedded_shim.h"

namespace stoker {
namespace {

// Parts of the machine's memory, as divisors.
constexpr int kSystemMemoryPart = 10;   // no replica may reserve it
constexpr int kTemplateMemoryPart = 4;  // templates may hold it, while nothing else needs it

// From a line such as "MemTotal:  16384 kB".
Bytes memory_figure(std::string_view name) {
  const std::string lines = read_file("/proc/meminfo").value_or("");
  for (const std::string_view line : split(lines, '\n')) {
    if (const auto [key, value] = cut(line, ':'); key == name) {
      return kibibytes(parse_integer(cut(trim(value), ' ').first).value_or(0));
    }
  }
  return {};
}

Result<std::vector<int>> usable_cpus() {
  cpu_set_t allowed;
  TRY(check_call(sched_getaffinity(0, sizeof allowed, &allowed), "count the CPUs"));
  std::vector<int> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) {
      cpus.push_back(cpu);
    }
  }
  return cpus;
}

Result<GpuInventory> find_gpus(const AgentOptions& options) {
  if (options.simulate_gpus && options.gpus) {
    return fail(ErrorCode::InvalidInput,
                "--gpus picks among real GPUs, so it does not go with --simulate-gpus");
  }
  if (options.simulate_gpus) {
    return simulate_gpus(*options.simulate_gpus, options.name).context("--simulate-gpus");
  }
  if (options.gpus) {
    return discover_gpus(TRY(parse_gpu_indexes(*options.gpus).context("--gpus")));
  }
  return discover_gpus(std::nullopt);
}

// The parent cgroup is remembered, since the next agent may be started from another cgroup than this one.
Result<NodeIdentity> load_identity(const Path& file, bool pins) {
  NodeIdentity identity{IdSource(random_seed()).next<NodeId>(), random_hex(2)};
  if (path_exists(file)) {
    identity = TRY(from_json<NodeIdentity>(TRY(read_file(file))).context(file.native()));
  }
  if (!Cgroup(identity.cgroup).exists()) {
    Cgroup base = TRY(Cgroup::find_base());
    TRY(base.enable_controllers_for_children());
    if (pins) {
      base = base.with_cpusets().value_or(base);  // `claim` says so if there are none
    }
    identity.cgroup = base.child("stoker-" + identity.instance).folders();
    TRY(replace_file(file, to_json(identity), 0600, Sync::Yes));
  }
  return identity;
}

Result<> unpack_programs(Machine& machine) {
  const std::optional<Path> runtime = find_program("crun");
  if (!runtime) {
    return fail(ErrorCode::Unavailable, "crun is not installed; install it with `apt-get install crun`");
  }
  machine.runtime = *runtime;
  machine.init =
      TRY(unpack(embedded_init(), machine.folder / "programs", 0755)) / embedded_init().front().path;
  machine.sdk = TRY(unpack(embedded_sdk(), machine.folder / "programs"));
  // Sandboxes see it read-only, and would compile it at every fresh start.
  if (!path_exists(machine.sdk / "stoker/__pycache__") && path_exists(kSystemPython)) {
    log::if_failed(run_program({std::string(kSystemPython), "-I", "-m", "compileall", "-q", machine.sdk}));
  }
  if (!machine.inventory.driver_version.empty() && !machine.inventory.gpus.empty()) {
    machine.driver_files = TRY(stage_driver_files(machine.inventory, machine.folder / "drivers"));
  }
  return make_folder(machine.folder / "runtime");
}

std::string fingerprint_of(const Machine& machine) {
  const HostSettings& settings = machine.settings;
  std::string text = fmt::format("{} {} {} {} {} {} {}", machine.init, machine.sdk,
                                 machine.driver_files.value_or(""), machine.options.sandbox_subnet,
                                 settings.resolv_conf, settings.hosts, settings.certificates);
  for (const auto& [name, value] : settings.environment) {
    text += fmt::format(" {}={}", name, value);
  }
  for (const NodeGpu& gpu : machine.inventory.gpus) {
    text += fmt::format(" {}:{}", gpu.gpu.uuid, gpu.device.value_or(DeviceNode{}).path);
  }
  if (machine.driver_files) {
    text += embedded_shim().front().contents;
  }
  return sha256(text);
}

Result<> claim(Machine& machine) {
  const Cgroup parent(machine.identity.cgroup);
  TRY(parent.create());
  TRY(parent.enable_controllers_for_children());
  if (const Result<> pins = machine.numa_nodes.empty() ? Result<>() : parent.enable_cpusets_for_children();
      !pins) {
    log::warning("replicas will run on any CPU, and not only beside their GPUs: {}", pins.error().message);
    machine.numa_nodes.clear();
  }
  std::vector<HostService> services = machine.settings.services;
  services.insert(services.end(), machine.settings.build_services.begin(),
                  machine.settings.build_services.end());
  return install_firewall(machine.identity.instance, machine.options.sandbox_subnet, services);
}

}  // namespace

Result<Machine> Machine::prepare(const AgentOptions& options) {
  Machine machine{.options = options, .folder = options.data_dir / "node"};
  machine.inventory = TRY(find_gpus(options));
  TRY(check_sandbox_subnet(options.sandbox_subnet));
  machine.settings = TRY(read_host_settings(current_environment(), "/"));
  // Tenants' files, which may be setuid, lie below it.
  TRY(make_folder(machine.folder, 0700));
  TRY(make_folder(machine.sandboxes()));
  TRY(make_folder(machine.gpu_records()));
  TRY(unpack_programs(machine));
  machine.fingerprint = fingerprint_of(machine);
  machine.rdma_devices = find_rdma_devices();
  const std::vector<int> cpus = TRY(usable_cpus());
  if (!options.simulate_gpus && !machine.inventory.gpus.empty()) {
    machine.numa_nodes = read_numa_nodes(cpus);
  }
  machine.identity = TRY(load_identity(machine.folder / "identity.json", !machine.numa_nodes.empty()));

  const Bytes memory = memory_figure("MemTotal");
  machine.node = {.id = machine.identity.node,
                  .name = options.name,
                  .cpu = kOneCpu * std::ssize(cpus),
                  .memory = memory - memory / kSystemMemoryPart,
                  .pool = options.pool,
                  .labels = options.labels,
                  .address = options.address.empty() ? "127.0.0.1" : options.address,
                  .rdma = !machine.rdma_devices.empty(),
                  .driver = machine.inventory.driver_version,
                  .checkpoints = machine.inventory.checkpoints,
                  .checkpoints_note = machine.inventory.checkpoints_note};
  for (const NodeGpu& found : machine.inventory.gpus) {
    machine.node.gpus.push_back(found.gpu);
  }
  for (const std::string& warning : machine.inventory.warnings) {
    log::warning("{}", warning);
  }

  if (const Result<> claimed = claim(machine); !claimed) {
    std::ignore = machine.release();
    return Failure(claimed.error());
  }
  return machine;
}

Machine Machine::with(const NodeGpu& changed) const {
  Machine machine = *this;
  for (std::size_t position = 0; position < node.gpus.size(); ++position) {
    if (node.gpus[position].uuid == changed.gpu.uuid) {
      machine.node.gpus[position] = changed.gpu;
      machine.inventory.gpus[position] = changed;
    }
  }
  machine.fingerprint = fingerprint_of(machine);
  return machine;
}

Result<> Machine::release() const {
  if (!TRY(list_folder(sandboxes())).empty()) {
    return {};
  }
  Result<> removed = Cgroup(identity.cgroup).destroy();
  TRY(remove_firewall(identity.instance));
  return removed;
}

Result<> Machine::remove_sandbox(SandboxId sandbox) const {
  const Cgroup parent(identity.cgroup);
  const std::string prefix = cgroup_prefix(sandbox);
  TRY(parent.child(prefix + "keeper").destroy());  // first, so that it makes no more
  std::vector<std::string> names = TRY(parent.children());
  std::erase_if(names, [&](const std::string& name) { return !name.starts_with(prefix); });
  for (const std::string& name : names) {
    parent.child(name).kill();
  }
  for (const std::string& name : names) {
    TRY(parent.child(name).destroy());
  }
  TRY(delete_link(link_name(identity.instance, sandbox)));
  return remove_tree(sandbox_folder(sandbox).path());
}

Result<RunReplica> Machine::order_for(ReplicaId replica, const Allocation& allocation, bool rdma) const {
  std::vector<DeviceNode> devices;
  for (const GpuGrant& grant : allocation.gpus) {
    const auto found =
        std::ranges::find(inventory.gpus, grant.uuid, [](const NodeGpu& gpu) { return gpu.gpu.uuid; });
    if (found == inventory.gpus.end()) {
      return fail(ErrorCode::NotFound, "the node has no GPU {}", grant.uuid);
    }
    if (found->device) {
      devices.push_back(*found->device);
    }
  }
  if (!devices.empty()) {
    devices.insert(devices.end(), inventory.control_devices.begin(), inventory.control_devices.end());
  }
  if (rdma) {
    if (rdma_devices.empty()) {
      return fail(ErrorCode::NotFound, "it asks for `rdma`, but the node has no adapter in /dev/infiniband");
    }
    devices.insert(devices.end(), rdma_devices.begin(), rdma_devices.end());
  }
  return RunReplica{.replica = replica,
                    .allocation = allocation,
                    .devices = std::move(devices),
                    .cpus = cpus_beside_gpus(numa_nodes, allocation),
                    .memory_nodes = memory_beside_gpus(numa_nodes, allocation)};
}

Bytes Machine::template_budget() {
  return memory_figure("MemTotal") / kTemplateMemoryPart;
}

Bytes Machine::spare_memory() {
  return memory_figure("MemAvailable") - memory_figure("MemTotal") / kSystemMemoryPart;
}

}  // namespace stoker
