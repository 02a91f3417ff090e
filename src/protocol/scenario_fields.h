#pragma once

#include "protocol/fields.h"
#include "protocol/scenario.h"

// The parts of a scenario file, for scenario*.cpp alone. An entry with a `count` reads as several.
namespace stoker::scenario {

doc::Format<Duration> time_format();
doc::Format<std::string> name_format();
doc::Format<std::vector<int>> gpu_indexes_format();

// Those of a workload that name what a node may already have.
doc::Fields data_fields(Workload& workload);

// NAME-1, NAME-2 and so on, or just NAME if there is one.
std::string copy_name(const std::string& name, int copy, int count);

Result<> require(const doc::Input& mapping, std::string_view key, std::string_view example);

// Those of `fields` whose values differ from `defaults`, which is the same table.
doc::Value write_changed(const doc::Fields& fields, const doc::Fields& defaults);

Result<std::vector<Gpu>> read_gpus(const doc::Input& input, const GpuMaker& make_gpus);
doc::Value write_gpus(const std::vector<Gpu>& gpus);

Result<std::vector<NodeEntry>> read_nodes(const doc::Input& input, const GpuMaker& make_gpus);
doc::Value write_node(NodeEntry entry);

Result<TenantEntry> read_tenant(const doc::Input& input);
doc::Value write_tenant(const TenantEntry& entry);

Result<SchedulerSettings> read_settings(const doc::Input& input);
doc::Value write_settings(const SchedulerSettings& settings);

Result<std::vector<JobEntry>> read_jobs(const doc::Input& input);
doc::Value write_job(JobEntry entry);

Result<EndpointEntry> read_endpoint(const doc::Input& input);
doc::Value write_endpoint(EndpointEntry entry);

}  // namespace stoker::scenario
