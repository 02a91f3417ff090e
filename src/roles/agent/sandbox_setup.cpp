#include "roles/agent/sandbox_setup.h"

#include <algorithm>

#include "platform/image/host_image.h"
#include "platform/image/python_environment.h"
#include "platform/sandbox/network.h"
#include "roles/agent/shares.h"
#include "roles/agent/slices.h"
#include "roles/agent/worker_identity.h"

namespace stoker {
namespace {

constexpr int kDefaultPort = 8080;
constexpr Duration kBuildTimeout = 60min;
constexpr Duration kWorkerStartTimeout = 10min;
constexpr std::string_view kSdkPath = "/run/stoker/sdk";
constexpr std::string_view kDriverPath = "/run/stoker/nvidia";
constexpr std::string_view kLearnedPath = "/run/stoker/learned";
constexpr std::string_view kHuggingFacePath = "/root/.cache/huggingface";

uid_t root_user(const SandboxConfig& config) {
  return static_cast<uid_t>(config.first_user_id);
}

// The folder is made on first use, and outlives the sandbox.
Result<> mount_lasting_folder(SandboxConfig& config, const Path& folder, std::string_view target) {
  TRY(publish_folder(folder, [&](const Path& draft) -> Result<> {
    TRY(make_folder(draft));
    return set_owner(draft, root_user(config));
  }));
  config.mounts.push_back({folder, std::string(target), MountMode::Writable});
  return {};
}

void put_first_in(Environment& env, const std::string& variable, const std::string& folder) {
  env[variable] = env.contains(variable) ? fmt::format("{}:{}", folder, env[variable]) : folder;
}

Result<SandboxConfig> set_up_root(const Machine& machine, SandboxId id, const Occupant& occupant,
                                  const std::string& hosts = {}) {
  SandboxConfig config{.id = id,
                       .tenant = occupant.tenant.id,
                       .owner = occupant.owner,
                       .machine_fingerprint = machine.fingerprint,
                       .runtime = machine.runtime,
                       .runtime_state = machine.folder / "runtime",
                       .init = machine.init,
                       .cgroup = machine.identity.cgroup,
                       .link = link_name(machine.identity.instance, id),
                       .subnet = machine.options.sandbox_subnet,
                       .services = machine.settings.services,
                       .hostname = occupant.hostname,
                       .first_user_id = first_user_id(occupant.tenant.number),
                       .shared_memory = occupant.allocation.memory_cap,
                       .working_directory = "/app"};
  const SandboxFolder folder = machine.sandbox_folder(id);
  TRY(make_folder(folder.tmp(), 01777));
  TRY(set_owner(folder.tmp(), root_user(config)));
  HostImage image = TRY(make_host_root(folder.root(), root_user(config), {config.hostname, hosts},
                                       machine.settings, machine.options.data_dir));
  config.mounts = std::move(image.mounts);
  config.hidden_paths = std::move(image.hidden_paths);
  config.env = std::move(image.environment);
  return config;
}

Result<> add_storage(SandboxConfig& config, const Machine& machine, const Workload& workload,
                     const Path& tree, const FetchBlob& fetch) {
  if (workload.source) {
    if (!path_exists(tree)) {
      TRY(write_source_tree(*workload.source, fetch, tree, root_user(config)).context("its source"));
    }
    config.mounts.push_back({tree, "/app", MountMode::Scratch});
  }
  const Path tenant = machine.tenant_folder(config.tenant);
  const std::size_t first_volume = config.mounts.size();
  if (!workload.volumes.contains(std::string(kHuggingFacePath))) {
    TRY(mount_lasting_folder(config, tenant / "huggingface", kHuggingFacePath));
  }
  config.env["HF_HOME"] = kHuggingFacePath;
  // Its telemetry asks the hub for a list as a model loads, even when the weights are in the cache.
  config.env.try_emplace("HF_HUB_DISABLE_TELEMETRY", "1");
  for (const auto& [path, volume] : workload.volumes) {
    TRY(mount_lasting_folder(config, tenant / "volumes" / volume, path));
  }
  // A folder is mounted before those below it.
  std::ranges::sort(std::span(config.mounts).subspan(first_volume), {}, &Mount::target);
  return {};
}

// A sandbox's /dev is fixed, and its replicas may get any GPU. So it shows all, and their cgroups decide.
void add_gpus(SandboxConfig& config, const Machine& machine) {
  if (!machine.driver_files) {
    return;
  }
  std::ranges::copy(machine.inventory.control_devices, std::back_inserter(config.devices));
  for (const NodeGpu& gpu : machine.inventory.gpus) {
    if (gpu.device) {
      config.devices.push_back(*gpu.device);
    }
  }
  Slices::equip(machine.inventory, config);
  config.mounts.push_back({*machine.driver_files, std::string(kDriverPath)});
  put_first_in(config.env, "LD_LIBRARY_PATH", fmt::format("{}/lib64", kDriverPath));
  config.env["PATH"] += fmt::format(":{}/bin:/usr/local/cuda/bin", kDriverPath);
}

Result<> run_python(SandboxConfig& config, const Machine& machine, const EndpointSpec& spec,
                    const PythonEntry& python) {
  const Path revision = machine.revision_folder(config.revision);
  const std::string interpreter = spec.workload.image.steps.empty()
                                      ? std::string(kSystemPython)
                                      : fmt::format("{}/bin/python", kEnvironmentPath);
  config.kind = SandboxKind::Python;
  config.command = {interpreter, fmt::format("{}/stoker/_runner/boot.py", kSdkPath)};
  config.concurrency = spec.calls.concurrency;
  config.snapshot = python.snapshot;
  config.fork_verdict = revision / "fork.json";
  config.env["STOKER_ENTRY"] = python.entry;
  config.env["STOKER_IMPORT_RECORD"] = fmt::format("{}/imports.json", kLearnedPath);
  config.mounts.push_back({machine.sdk, std::string(kSdkPath)});
  return mount_lasting_folder(config, revision / "learned", kLearnedPath);
}

void run_command(SandboxConfig& config, const Workload& workload) {
  config.command = workload.command;
  config.command.insert(config.command.end(), workload.args.begin(), workload.args.end());
  config.env["PYTHONUNBUFFERED"] = "1";  // or Python's prints would reach the log late, or never
}

void run_server(SandboxConfig& config, const EndpointSpec& spec) {
  // A service that is relayed from the node's loopback has its port in the sandbox too.
  config.port = spec.port.value_or(kDefaultPort);
  while (!spec.port && std::ranges::count(config.services, config.port, &HostService::port) > 0) {
    ++config.port;
  }
  std::erase_if(config.services, [&](const HostService& service) { return service.port == config.port; });

  const std::string port = std::to_string(config.port);
  config.kind = SandboxKind::Server;
  config.ready_path = spec.ready_path;
  run_command(config, spec.workload);
  std::ranges::replace(config.command, "$PORT", port);
  config.env["PORT"] = port;
}

Result<> run_worker(SandboxConfig& config, const Machine& machine, const StartWorker& start) {
  config.kind = SandboxKind::Worker;
  config.start_timeout = kWorkerStartTimeout;
  config.job = start.job.text();
  config.rank = start.rank;
  config.grace = start.spec.grace;
  config.host_network = start.spec.host_network;
  config.gang = gang_network_of(start);
  if (start.spec.scheduling.where.rdma) {
    config.devices = machine.rdma_devices;
  }
  run_command(config, start.spec.workload);
  return add_worker_variables(config.env, start);
}

// What comes last, since the user's variables go on top of ours.
Result<SandboxConfig> complete(SandboxConfig config, const Machine& machine, const Occupant& occupant,
                               int processes) {
  if (const std::optional<Path> environment = environment_folder(machine, occupant)) {
    config.mounts.push_back({*environment, std::string(kEnvironmentPath)});
    config.env["VIRTUAL_ENV"] = kEnvironmentPath;
    put_first_in(config.env, "PATH", fmt::format("{}/bin", kEnvironmentPath));
  }
  // Libraries would start a thread for each of the machine's cores, and then be throttled.
  const MilliCpu usable = std::min(occupant.allocation.cpu_cap, machine.node.cpu);
  const std::int64_t cpus = (usable.value + kOneCpu.value - 1) / kOneCpu.value;
  config.env["OMP_NUM_THREADS"] = std::to_string(std::max<std::int64_t>(cpus / processes, 1));
  for (const auto& [name, value] : occupant.workload.env) {
    config.env[name] = value;
  }
  if (!occupant.allocation.gpus.empty()) {
    add_gpus(config, machine);
    TRY(shares::equip(machine, config, occupant.allocation));
  }
  TRY(machine.sandbox_folder(config.id).write_config(config));
  return config;
}

}  // namespace

Occupant Occupant::of(const StartReplica& start) {
  return {start.tenant, as_owner(start.endpoint), start.spec.name, start.spec.workload, start.allocation};
}

Occupant Occupant::of(const StartWorker& start) {
  return {start.tenant, as_owner(start.job), worker_hostname(start, start.rank), start.spec.workload,
          start.allocation};
}

std::optional<Path> environment_folder(const Machine& machine, const Occupant& occupant) {
  const ImageSpec& image = occupant.workload.image;
  if (image.steps.empty()) {
    return std::nullopt;
  }
  return machine.tenant_folder(occupant.tenant.id) / "environments" / environment_key(image);
}

Path workshop_folder(const Machine& machine, TenantId tenant) {
  return machine.tenant_folder(tenant) / "workshop";
}

Result<SandboxConfig> set_up_sandbox(const Machine& machine, SandboxId id, const StartReplica& start,
                                     const FetchBlob& fetch) {
  const Occupant occupant = Occupant::of(start);
  SandboxConfig config = TRY(set_up_root(machine, id, occupant));
  config.revision = start.revision;
  config.start_timeout = start.spec.start_timeout;
  TRY(add_storage(config, machine, occupant.workload, machine.revision_folder(start.revision) / "source",
                  fetch));
  if (occupant.workload.python) {
    TRY(run_python(config, machine, start.spec, *occupant.workload.python));
  } else {
    run_server(config, start.spec);
  }
  return complete(std::move(config), machine, occupant, 1);
}

Result<SandboxConfig> set_up_sandbox(const Machine& machine, SandboxId id, const StartWorker& start,
                                     const FetchBlob& fetch) {
  const Occupant occupant = Occupant::of(start);
  SandboxConfig config = TRY(set_up_root(machine, id, occupant, gang_hosts(start)));
  // Nobody tells a node that a job is over, so its source goes with the sandbox.
  TRY(add_storage(config, machine, occupant.workload, machine.sandbox_folder(id).path() / "source", fetch));
  TRY(run_worker(config, machine, start));
  return complete(std::move(config), machine, occupant, processes_of(start));
}

Result<SandboxConfig> set_up_build_sandbox(const Machine& machine, SandboxId id, const Occupant& occupant) {
  const std::optional<Path> uv = find_program("uv");
  if (!uv) {
    return fail(
        ErrorCode::Unavailable,
        "`pip_install` needs uv on the node. Install it with `pip install uv`, and put it on the PATH of "
        "Stoker or beside its executable");
  }
  const HostSettings& settings = machine.settings;
  SandboxConfig config = TRY(set_up_root(machine, id, occupant));
  config.kind = SandboxKind::Task;
  config.start_timeout = kBuildTimeout;
  config.command = environment_build_command(occupant.workload.image, id.text(), settings.build_arguments);
  config.env.insert(settings.build_environment.begin(), settings.build_environment.end());
  config.services.insert(config.services.end(), settings.build_services.begin(),
                         settings.build_services.end());
  config.mounts.push_back({*uv, std::string(kUvPath)});
  for (const Path& wheels : settings.build_folders) {
    config.mounts.push_back({wheels, wheels});
  }
  TRY(mount_lasting_folder(config, workshop_folder(machine, config.tenant), kWorkshopPath));
  TRY(machine.sandbox_folder(id).write_config(config));
  return config;
}

}  // namespace stoker
