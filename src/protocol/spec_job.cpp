#include "protocol/spec_job.h"

#include <algorithm>

#include "core/model/name.h"
#include "protocol/spec_scheduling.h"
#include "protocol/spec_workload.h"

namespace stoker {
namespace {

using doc::Fields;
using doc::Format;
using doc::Input;

constexpr int kMaxRetries = 1000;
constexpr std::size_t kMaxAfter = 64;
constexpr Duration kLongestGrace = 1h;
constexpr Duration kLongestTimeLimit = 24h * 365;

Fields array_fields(JobArray& array) {
  const Format<int> count = doc::whole_number(1, kMaxArrayCount);
  return {
      doc::field("count", array.count, count),
      doc::field("parallelism", array.parallelism, doc::maybe(count)),
  };
}

Result<JobArray> read_array(const Input& input) {
  if (input.value.kind != doc::Kind::Mapping) {
    return JobArray{TRY(doc::whole_number(1, kMaxArrayCount).read(input))};
  }
  const JobArray array = TRY(doc::record(array_fields).read(input));
  if (!input.has("count")) {
    return input.refuse("count is missing; write it like {{count: 100, parallelism: 8}}");
  }
  return array;
}

doc::Value write_leader(std::optional<ResourceRequest> leader) {
  if (!leader) {
    return {};
  }
  doc::Value written = doc::write_fields(resource_fields(*leader, kMostJobMemory));
  // Null would mean as many as the others have.
  if (leader->gpu.count == 0) {
    std::erase_if(written.items, [](const doc::Value& item) { return item.key == "gpu"; });
    written.add("gpu", doc::literal("0"));
  }
  return written;
}

// It starts from what the other workers ask for, so it is read after every other field.
Result<> read_leader(const Input& input, JobSpec& spec) {
  if (!input.has("leader")) {
    return {};
  }
  ResourceRequest leader = spec.workload.resources;
  TRY(doc::read_fields(input.at("leader"), resource_fields(leader, kMostJobMemory)));
  if (leader != spec.workload.resources) {
    spec.leader = leader;
  }
  return {};
}

Fields fields_of(JobSpec& spec) {
  const Format<JobArray> array{read_array, doc::record(array_fields).write};
  return doc::joined({
      {doc::constant("kind", "Job", {}), doc::field("name", spec.name, doc::checked_text(check_name))},
      workload_fields(spec.workload, SpecKind::Job),
      resource_fields(spec.workload.resources, kMostJobMemory),
      {
          doc::field("labels", spec.labels, labels_format()),
          doc::field("workers", spec.workers, doc::whole_number(1, kMaxWorkers)),
          {"leader", [](const Input&) { return Result<>(); }, [&spec] { return write_leader(spec.leader); }},
          doc::field("array", spec.array, doc::maybe(array)),
          doc::field("retries", spec.retries, doc::whole_number(0, kMaxRetries)),
          doc::field("grace", spec.grace, doc::duration(0s, kLongestGrace)),
          doc::field("time_limit", spec.time_limit, doc::maybe(doc::duration(1ms, kLongestTimeLimit))),
          doc::field("after", spec.after, name_list(check_name, kMaxAfter)),
      },
      scheduling_fields(spec.scheduling),
      {
          doc::field("topology", spec.scheduling.where.topology, topology_format()),
          doc::field("rdma", spec.scheduling.where.rdma, doc::truth()),
          doc::field("host_network", spec.host_network, doc::truth()),
          doc::unsupported("schedule"),
          doc::unsupported("timezone"),
          doc::unsupported("port"),
      },
  });
}

// Making the table costs more than using it, and a restart reads the spec of every job that waits.
Result<JobSpec> read_with_kept_table(const Input& input) {
  thread_local JobSpec target;
  thread_local const Fields fields = fields_of(target);
  target = {};
  TRY(read_spec_fields(input, SpecKind::Job, fields));
  return std::move(target);
}

bool has_field(const Fields& fields, std::string_view name) {
  return std::ranges::count(fields, name, &doc::Field::name) > 0;
}

Fields less(Fields fields, const Fields& unwanted) {
  std::erase_if(fields, [&](const doc::Field& field) { return has_field(unwanted, field.name); });
  return fields;
}

}  // namespace

Result<JobSpec> read_job_spec(const doc::Value& document) {
  const Input input{document};
  JobSpec spec = TRY(read_with_kept_table(input));
  TRY(read_leader(input, spec));
  TRY(finish_workload(input, spec.workload));
  return spec;
}

doc::Value write_job_spec(JobSpec spec) {
  return doc::write_fields(fields_of(spec));
}

Result<JobSpec> read_job_outline(const Input& mapping, const Fields& own) {
  JobSpec spec;
  TRY(doc::read_fields(mapping, doc::joined({own, less(fields_of(spec), own)})));
  if (spec.name.empty() && !has_field(own, "name")) {
    return mapping.refuse("name is missing; add one, as in \"name: train\"");
  }
  TRY(read_leader(mapping, spec));
  return spec;
}

doc::Value write_job_outline(JobSpec spec, const Fields& own) {
  static const doc::Value defaults = write_job_spec({});
  doc::Value outline = doc::mapping();
  if (!has_field(own, "name")) {
    outline.add("name", doc::text(spec.name));
  }
  doc::Value own_values = doc::write_fields(own);
  for (doc::Value& item : own_values.items) {
    if (item.kind != doc::Kind::Null) {
      outline.items.push_back(std::move(item));
    }
  }
  doc::Value values = doc::write_fields(less(fields_of(spec), own));
  for (doc::Value& item : values.items) {
    if (item.key != "name" && doc::write_json(item) != doc::write_json(*defaults.find(item.key))) {
      outline.items.push_back(std::move(item));
    }
  }
  return outline;
}

}  // namespace stoker
