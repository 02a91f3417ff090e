#include "protocol/spec_endpoint.h"

#include <algorithm>

#include "core/model/name.h"
#include "protocol/spec_scheduling.h"
#include "protocol/spec_workload.h"
#include "protocol/suggestion.h"

namespace stoker {
namespace {

constexpr int kMaxConcurrency = 100'000;
constexpr int kMaxQueue = 1'000'000;
constexpr int kMaxReplicas = 10'000;
constexpr int kMaxPort = 65'535;
constexpr std::size_t kMaxReadyPathLength = 1024;
constexpr Bytes kMostMemory = gibibytes(1 << 20);
constexpr Duration kLongestWait = 24h * 365;

// It goes into a request line as it is.
Result<> check_ready_path(std::string_view path) {
  const auto is_visible = [](char letter) { return letter > ' ' && letter <= '~'; };
  if (!path.starts_with('/') || path.size() > kMaxReadyPathLength || !std::ranges::all_of(path, is_visible)) {
    return fail(ErrorCode::InvalidInput,
                "{} is not a URL's path of up to {} ASCII characters without spaces; write it like /healthz",
                quote(path), kMaxReadyPathLength);
  }
  return {};
}

doc::Fields fields_of(EndpointSpec& spec) {
  const doc::Format<Duration> deadline = doc::duration(1ms, kLongestWait);
  const doc::Fields serving{
      doc::field("labels", spec.labels, labels_format()),
      doc::constant("protocol", "http", {"openai", "potassium", "cog"}),
      doc::field("port", spec.port, doc::maybe(doc::whole_number(1, kMaxPort), "$PORT")),
      doc::field("ready_path", spec.ready_path, doc::maybe(doc::checked_text(check_ready_path))),
      doc::field("start_timeout", spec.start_timeout, deadline),
      doc::field("concurrency", spec.calls.concurrency, doc::whole_number(1, kMaxConcurrency)),
      doc::field("max_queue", spec.calls.max_queue, doc::whole_number(1, kMaxQueue)),
      doc::field("queue_timeout", spec.calls.queue_timeout, deadline),
      doc::field("timeout", spec.calls.timeout, deadline),
      doc::field("idle_timeout", spec.calls.idle_timeout, deadline),
      doc::field("min_replicas", spec.scale.min_replicas, doc::whole_number(0, kMaxReplicas)),
      doc::field("max_replicas", spec.scale.max_replicas, doc::whole_number(1, kMaxReplicas)),
      doc::field("keep_warm", spec.scale.keep_warm, doc::maybe(doc::duration(0s, kLongestWait), "auto")),
      doc::field("park", spec.scale.park, doc::truth()),
      doc::unsupported("schedule"),
  };
  return doc::joined({
      {doc::constant("kind", "Endpoint", {}), doc::field("name", spec.name, doc::checked_text(check_name))},
      workload_fields(spec.workload, SpecKind::Endpoint),
      resource_fields(spec.workload.resources, kMostMemory),
      serving,
      scheduling_fields(spec.scheduling),
  });
}

Result<> finish_park(const doc::Input& input, EndpointSpec& spec) {
  const GpuRequest& gpu = spec.workload.resources.gpu;
  const bool can_park = gpu.count <= 1 && !gpu.mig;
  if (!input.has("park")) {
    spec.scale.park = can_park;
  }
  if (spec.scale.park && !can_park) {
    return input.at("park").refuse(
        "a replica with {} cannot be parked, since the driver's checkpoints {}; remove it, or ask for one "
        "whole GPU or a share of one",
        describe(gpu), gpu.mig ? "fail on slices" : "hang with NCCL");
  }
  return {};
}

}  // namespace

Result<EndpointSpec> read_endpoint_spec(const doc::Value& document) {
  const doc::Input input{document};
  EndpointSpec spec;
  TRY(read_spec_fields(input, SpecKind::Endpoint, fields_of(spec)));
  TRY(finish_workload(input, spec.workload));
  if (spec.workload.python && (spec.port || spec.ready_path)) {
    return input.at(spec.port ? "port" : "ready_path")
        .refuse("only an HTTP server has one, not a Python function or class; remove it");
  }
  if (spec.scale.min_replicas > spec.scale.max_replicas) {
    return input.at("min_replicas")
        .refuse("{} is more than max_replicas, which is {}; lower the one or raise the other",
                spec.scale.min_replicas, spec.scale.max_replicas);
  }
  TRY(finish_park(input, spec));
  if (!input.has("queue_timeout")) {
    spec.calls.queue_timeout = std::max(spec.calls.queue_timeout, spec.start_timeout);
  }
  return spec;
}

doc::Value write_endpoint_spec(EndpointSpec spec) {
  return doc::write_fields(fields_of(spec));
}

}  // namespace stoker
