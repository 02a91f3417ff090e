#include <algorithm>
#include <cstdlib>

#include "base/text.h"
#include "base/unit_text.h"
#include "protocol/scenario_fields.h"
#include "protocol/spec_job.h"
#include "protocol/spec_scheduling.h"
#include "protocol/spec_workload.h"

namespace stoker::scenario {
namespace {

using doc::Input;

constexpr int kMaxReplicas = 10'000;
constexpr int kMaxConcurrency = 100'000;
constexpr int kMaxCalls = 100'000'000;

doc::Fields running_fields(Running& running) {
  return {
      doc::field("node", running.node, name_format()),
      doc::field("gpus", running.gpus, gpu_indexes_format()),
      doc::field("slice_start", running.slice_start, doc::maybe(doc::whole_number(0, kMaxGpusPerNode))),
      doc::field("for", running.ran, time_format()),
      doc::field("idle", running.idle, doc::maybe(time_format())),
      doc::field("done", running.done, doc::truth()),
  };
}

// `unwanted` is the field that only the other kind of work has.
doc::Format<std::vector<Running>> running_format(std::string_view unwanted) {
  const auto read = [unwanted](const Input& input) -> Result<Running> {
    Running running{.place = fmt::format("{}: {}", input.value.place, input.path)};
    doc::Fields fields = running_fields(running);
    std::erase_if(fields, [&](const doc::Field& field) { return field.name == unwanted; });
    TRY(doc::read_fields(input, fields));
    TRY(require(input, "node", "n1"));
    running.ran = std::max(running.ran, running.idle.value_or(0s));
    return running;
  };
  const auto write = [](Running running) {
    Running usual;
    return write_changed(running_fields(running), running_fields(usual));
  };
  return doc::list_of(doc::Format<Running>{read, write});
}

Result<int> read_fails(const Input& input) {
  if (const Result<bool> always = doc::truth().read(input); always || doc::is_word(input, "always")) {
    return always.value_or(true) ? kAlways : 0;
  }
  return doc::whole_number(0, kAlways).read(input);
}

doc::Fields job_fields(JobEntry& job) {
  return {
      doc::field("name", job.name, name_format()),
      doc::field("tenant", job.tenant, name_format()),
      doc::field("at", job.at, time_format()),
      doc::field("age", job.age, time_format()),
      doc::field("duration", job.duration, doc::maybe(time_format())),
      doc::field("after", job.after, doc::one_or_more(name_format())),
      doc::field("fails", job.fails, {read_fails, doc::whole_number(0, kAlways).write}),
      doc::field("suspended", job.suspended, doc::truth()),
      doc::field("running", job.running, running_format("idle")),
  };
}

// Whether a field that a spec refuses holds a well-formed amount that is only too large.
bool is_huge(std::string_view field, const doc::Value& value) {
  if (value.kind != doc::Kind::Scalar) {
    return std::ranges::any_of(value.items, [&](const doc::Value& item) {
      const std::string key = to_lower(item.key);
      return is_huge(key == "count" ? field : key, item);
    });
  }
  const std::string text(value.text.contains(':') ? cut(value.text, ':').second : value.text);
  const double number = std::strtod(text.c_str(), nullptr);
  if (field == "memory" || field == "min_memory") {
    const Result<Bytes> size = parse_bytes(text);
    return size ? *size > kMostJobMemory : number > 0 && size.error().message.contains("too large");
  }
  constexpr double kMoreThanAnyNodeHas = 1024;
  const bool is_amount = field == "gpu" || field == "cpu" || field == "workers" || field == "array";
  return is_amount && number > kMoreThanAnyNodeHas;
}

// A server would refuse such a job and go on, so a scenario does too.
Result<JobSpec> read_outline(const Input& input, const doc::Fields& own, std::string& refusal) {
  Result<JobSpec> spec = read_job_outline(input, own);
  if (spec || input.value.kind != doc::Kind::Mapping) {
    return spec;
  }
  const std::string& fault = spec.error().message;
  const std::size_t path_at = fault.find(input.path + ".");
  doc::Value rest = input.value;
  const auto removed = std::erase_if(rest.items, [&](const doc::Value& item) {
    return fault.contains(fmt::format("{}.{}", input.path, item.key)) && is_huge(to_lower(item.key), item);
  });
  if (removed == 0) {
    return spec;
  }
  refusal = refusal.empty() ? fault.substr(path_at + input.path.size() + 1) : refusal;
  return read_outline({rest, input.path}, own, refusal);
}

Result<> check_running(const Input& input, const JobEntry& job, int copies) {
  const JobSpec& spec = *job.spec;
  const auto count = std::ssize(job.running);
  const JobArray array = spec.array.value_or(JobArray{});
  if (job.at > 0s || !job.after.empty() || job.suspended || copies > 1) {
    return input.refuse("a job that runs from the start has no at, after, suspended or count; remove that");
  }
  if (count % spec.workers != 0 ||
      count / spec.workers > std::min(array.count, array.parallelism.value_or(array.count))) {
    return input.refuse("it lists {} workers, and the job has {}; list each once", count, spec.workers);
  }
  for (auto gang = job.running.begin(); gang != job.running.end(); gang += spec.workers) {
    if (std::ranges::all_of(gang, gang + spec.workers, &Running::done)) {
      return input.refuse("every worker is done; leave the job out");
    }
  }
  return {};
}

doc::Fields endpoint_fields(EndpointEntry& entry) {
  EndpointSpec& spec = entry.spec;
  return doc::joined({
      {doc::field("name", spec.name, name_format()), doc::field("tenant", entry.tenant, name_format())},
      resource_fields(spec.workload.resources, kMostJobMemory),
      scheduling_fields(spec.scheduling),
      data_fields(spec.workload),
      {
          doc::field("min_replicas", spec.scale.min_replicas, doc::whole_number(0, kMaxReplicas)),
          doc::field("max_replicas", spec.scale.max_replicas, doc::whole_number(1, kMaxReplicas)),
          doc::field("keep_warm", spec.scale.keep_warm, doc::maybe(time_format(), "auto")),
          doc::field("concurrency", spec.calls.concurrency, doc::whole_number(1, kMaxConcurrency)),
          doc::field("calls", entry.calls, doc::whole_number(0, kMaxCalls)),
          doc::field("at", entry.at, time_format()),
          doc::field("duration", entry.duration, doc::maybe(time_format())),
          doc::field("running", entry.running, running_format("done")),
      },
  });
}

}  // namespace

Result<std::vector<JobEntry>> read_jobs(const Input& input) {
  JobEntry job;
  int count = 1;
  Duration every{};
  doc::Fields own = job_fields(job);
  own.push_back(doc::field("count", count, doc::whole_number(1, kMaxJobs)));
  own.push_back(doc::field("every", every, time_format()));
  job.spec = std::make_shared<const JobSpec>(TRY(read_outline(input, own, job.refusal)));
  TRY(require(input, "name", "train"));
  if (input.has("every") && !input.has("count")) {
    return input.at("every").refuse("it is the time between a job's copies; say how many with count");
  }
  if (every > (kLongest - job.at) / count) {
    return input.at("every").refuse("the last copy would come after {}; shorten it", to_text(kLongest));
  }
  if (job.age > 0s && (job.at > 0s || every > 0s)) {
    return input.at("age").refuse(
        "it is for a job that was submitted before the start; remove it, or at and every");
  }
  if (!job.refusal.empty()) {
    job.running.clear();
  }
  if (!job.running.empty()) {
    TRY(check_running(input.at("running"), job, count));
  }
  std::vector<JobEntry> copies(static_cast<std::size_t>(count), job);
  for (int copy = 0; JobEntry & each : copies) {
    each.name = copy_name(job.name, copy, count);
    each.at += every * copy++;
  }
  return copies;
}

doc::Value write_job(JobEntry entry) {
  JobEntry usual;
  const doc::Fields own = job_fields(entry);
  doc::Value written = write_changed(own, job_fields(usual));
  doc::Value outline = write_job_outline(*entry.spec, own);
  for (doc::Value& item : outline.items) {
    if (std::ranges::count(own, item.key, &doc::Field::name) == 0) {
      written.items.push_back(std::move(item));
    }
  }
  return written;
}

Result<EndpointEntry> read_endpoint(const Input& input) {
  EndpointEntry entry;
  TRY(doc::read_fields(input, endpoint_fields(entry)));
  TRY(require(input, "name", "chat"));
  if (entry.spec.scale.min_replicas > entry.spec.scale.max_replicas) {
    return input.at("min_replicas").refuse("it is more than max_replicas; lower the one or raise the other");
  }
  if (!input.has("calls")) {
    const auto busy =
        std::ranges::count_if(entry.running, [](const Running& replica) { return !replica.idle; });
    entry.calls = static_cast<int>(std::min<std::int64_t>(busy * entry.spec.calls.concurrency, kMaxCalls));
  }
  return entry;
}

doc::Value write_endpoint(EndpointEntry entry) {
  EndpointEntry usual{.calls = -1};  // so that it is always written
  return write_changed(endpoint_fields(entry), endpoint_fields(usual));
}

}  // namespace stoker::scenario
