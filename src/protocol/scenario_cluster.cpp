#include <algorithm>

#include "base/text.h"
#include "base/unit_text.h"
#include "core/model/name.h"
#include "protocol/admin_api.h"
#include "protocol/scenario_fields.h"
#include "protocol/spec_workload.h"

namespace stoker::scenario {
namespace {

using doc::Input;

constexpr MilliCpu kMostCpu = kOneCpu * 100'000;
constexpr MilliGpu kMostRecentUse = kWholeGpu * kMaxNodes * kMaxGpusPerNode;

doc::Fields outage_fields(Outage& outage) {
  return {doc::field("from", outage.from, time_format()),
          doc::field("to", outage.to, doc::maybe(time_format()))};
}

Result<std::vector<Outage>> read_outages(const Input& input) {
  std::vector<Outage> outages;
  const bool is_list = input.value.kind == doc::Kind::List;
  for (const Input& item : is_list ? TRY(input.items(doc::Kind::List)) : std::vector{input}) {
    const Outage outage = TRY(doc::record(outage_fields).read(item));
    if (outage.to && *outage.to <= outage.from) {
      return item.at("to").refuse("it is not after `from`; write it like {{from: 5m, to: 10m}}");
    }
    if (!outages.empty() && outage.from <= outages.back().to.value_or(kLongest)) {
      return item.at("from").refuse("the node is not up again by then; list its outages in order");
    }
    outages.push_back(outage);
  }
  return outages;
}

doc::Fields held_fields(Data& data) {
  return doc::joined(
      {{doc::field("tenant", data.tenant, doc::maybe(name_format()))}, data_fields(data.workload)});
}

Result<Data> read_data(const Input& input) {
  if (input.value.kind != doc::Kind::Scalar) {
    return doc::record(held_fields).read(input);
  }
  TRY(input.blame(check_name(input.value.text)));
  return Data{.workload = {.volumes = {{"/data", input.value.text}}}};
}

doc::Value write_data(Data data) {
  Data usual;
  return write_changed(held_fields(data), held_fields(usual));
}

doc::Fields node_fields(NodeEntry& entry, const GpuMaker& make_gpus) {
  Node& node = entry.node;
  const auto read_its_gpus = [make_gpus](const Input& input) { return read_gpus(input, make_gpus); };
  return {
      doc::field("name", node.name, name_format()),
      doc::field("gpus", node.gpus, {read_its_gpus, write_gpus}),
      doc::field("cpu", node.cpu, doc::cpus(MilliCpu{}, kMostCpu)),
      doc::field("memory", node.memory, doc::size(Bytes{}, kAmpleMemory)),
      doc::field("pool", node.pool, doc::checked_text(check_name)),
      doc::field("labels", node.labels, labels_format()),
      doc::field("rdma", node.rdma, doc::truth()),
      doc::field("down", entry.down, {read_outages, doc::list_of(doc::record(outage_fields)).write}),
      doc::field("data", entry.data, doc::list_of(doc::Format<Data>{read_data, write_data})),
  };
}

// Rows that change `target` by the rules of the API that administers it, one field at a time.
template <typename T>
doc::Fields api_fields(T& target, std::initializer_list<std::string_view> names) {
  doc::Fields fields;
  for (const std::string_view name : names) {
    const auto read = [&target, name](const Input& input) -> Result<> {
      doc::Value body = doc::mapping();
      body.add(std::string(name), input.value);
      const Result<T> changed = api::changed(target, doc::write_json(body));
      if (!changed) {
        // The message starts with the field's name.
        const std::string parent = input.path.substr(0, input.path.rfind('.'));
        return fail(ErrorCode::InvalidInput, "{}: {}.{}", input.value.place, parent, changed.error().message);
      }
      target = *changed;
      return {};
    };
    fields.push_back({name, read, doc::mapping});
  }
  return fields;
}

// Parsing forgets which scalars had quotes. Only a name could pass for a number.
void unquote_values(doc::Value& mapping) {
  for (doc::Value& item : mapping.items) {
    if (item.kind == doc::Kind::Mapping) {
      unquote_values(item);
    }
    item.literal = item.kind == doc::Kind::Scalar && item.key != "name" && doc::check_json(item.text);
  }
}

// The fields of an API's view that `fields` would read, less the empty ones.
doc::Value from_view(const std::string& view, const doc::Fields& fields) {
  doc::Value written = doc::parse_json(view, "").value();
  std::erase_if(written.items, [&](const doc::Value& item) {
    return std::ranges::count(fields, item.key, &doc::Field::name) == 0 || item.kind == doc::Kind::Null ||
           (item.kind == doc::Kind::Mapping && item.items.empty());
  });
  unquote_values(written);
  return written;
}

Result<MilliGpu> read_recent_use(const Input& input) {
  const MilliGpu use = TRY(input.blame(parse_gpus(TRY(input.text()))));
  if (use > kMostRecentUse) {
    return input.refuse("it is more GPUs than a scenario can have; use up to {}", to_text(kMostRecentUse));
  }
  return use;
}

doc::Fields tenant_fields(TenantEntry& entry) {
  const auto write_use = [](MilliGpu use) { return doc::literal(to_text(use)); };
  return doc::joined({
      {doc::field("name", entry.name, name_format())},
      api_fields(entry.policy, {"quota", "limit", "weight", "model_quotas", "model_limits", "host_network"}),
      {doc::field("recent_use", entry.recent_use, {read_recent_use, write_use})},
  });
}

doc::Fields fields_of(Pool& pool) {
  return api_fields(pool, {"strategy", "mix_tenants", "change_mig_mode"});
}

doc::Fields fields_of(GpuModel& model) {
  return api_fields(model, {"price", "speed"});
}

// It replaces the whole table.
template <typename View, typename T>
doc::Field table_field(std::string_view name, std::map<std::string, T>& table, doc::TextCheck check_key) {
  const auto read = [&table, check_key](const Input& input) -> Result<> {
    table.clear();
    for (const Input& item : TRY(input.items(doc::Kind::Mapping))) {
      TRY(item.blame(check_key(item.value.key)));
      TRY(doc::read_fields(item, fields_of(table[item.value.key])));
    }
    return {};
  };
  const auto write = [&table] {
    doc::Value written = doc::mapping();
    for (auto& [key, value] : table) {
      written.add(key, from_view(api::write_view(View{key, value}), fields_of(value)));
    }
    return written;
  };
  return {name, read, write};
}

doc::Fields plain_fields(SchedulerSettings& settings) {
  return api_fields(settings, {"min_run_time", "half_life", "topology_labels"});
}

doc::Fields table_fields(SchedulerSettings& settings) {
  return {table_field<api::PoolView>("pools", settings.pools, check_name),
          table_field<api::GpuModelView>("gpu_models", settings.gpu_models, api::check_gpu_model_name)};
}

}  // namespace

doc::Fields data_fields(Workload& workload) {
  doc::Fields fields = workload_fields(workload, SpecKind::Job);
  std::erase_if(fields, [](const doc::Field& field) {
    return field.name != "image" && field.name != "source" && field.name != "volumes";
  });
  return fields;
}

Result<std::vector<NodeEntry>> read_nodes(const Input& input, const GpuMaker& make_gpus) {
  NodeEntry entry{.node = {.cpu = kAmpleCpu, .memory = kAmpleMemory}};
  int count = 1;
  doc::Fields fields = node_fields(entry, make_gpus);
  fields.push_back(doc::field("count", count, doc::whole_number(1, kMaxNodes)));
  TRY(doc::read_fields(input, fields));
  TRY(require(input, "name", "n1"));
  std::vector<NodeEntry> copies;
  for (int copy = 0; copy < count; ++copy) {
    copies.emplace_back(entry).node.name = copy_name(entry.node.name, copy, count);
  }
  return copies;
}

doc::Value write_node(NodeEntry entry) {
  NodeEntry usual{.node = {.cpu = kAmpleCpu, .memory = kAmpleMemory}};
  return write_changed(node_fields(entry, {}), node_fields(usual, {}));
}

Result<TenantEntry> read_tenant(const Input& input) {
  TenantEntry entry;
  TRY(doc::read_fields(input, tenant_fields(entry)));
  TRY(require(input, "name", "research"));
  return entry;
}

doc::Value write_tenant(const TenantEntry& entry) {
  TenantEntry copy = entry;
  doc::Value written =
      from_view(api::write_view(api::TenantView{entry.name, entry.policy}), tenant_fields(copy));
  written.add("recent_use", doc::literal(to_text(entry.recent_use)));
  return written;
}

Result<SchedulerSettings> read_settings(const Input& input) {
  SchedulerSettings settings;
  TRY(doc::read_fields(input, doc::joined({plain_fields(settings), table_fields(settings)})));
  return settings;
}

doc::Value write_settings(const SchedulerSettings& settings) {
  SchedulerSettings copy = settings;
  SchedulerSettings usual;
  doc::Value written = from_view(api::write_view(settings), plain_fields(copy));
  doc::Value tables = write_changed(table_fields(copy), table_fields(usual));
  std::ranges::move(tables.items, std::back_inserter(written.items));
  return written;
}

}  // namespace stoker::scenario
