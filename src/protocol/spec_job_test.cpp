#include "protocol/spec_job.h"

#include <gmock/gmock.h>

#include <limits>

#include "protocol/spec_json.h"

namespace stoker {
namespace {

using testing::HasSubstr;
using testing::StartsWith;
using Cases = std::initializer_list<std::pair<const char*, const char*>>;

doc::Value parsed(std::string_view text) {
  return doc::parse_file(text, "f.yaml").value().front();
}

Result<JobSpec> job_with(std::string_view fields) {
  return read_job_spec(parsed(fmt::format("kind: Job\nname: train\ncommand: [run]\n{}\n", fields)));
}

std::string refusal(std::string_view fields) {
  const Result<JobSpec> spec = job_with(fields);
  return spec || spec.error().code != ErrorCode::InvalidInput ? "not refused" : spec.error().message;
}

// Every spec that a test accepts must also survive the store, a dry run and an exported scenario.
JobSpec accepted(std::string_view fields) {
  const Result<JobSpec> spec = job_with(fields);
  if (!spec) {
    ADD_FAILURE() << fields << "\n" << spec.error().message;
    return {};
  }
  const std::string json = spec_to_json(*spec);
  EXPECT_TRUE(job_spec_from_json(json).value() == *spec) << json;
  EXPECT_TRUE(read_job_spec(parsed(doc::write_yaml(write_job_spec(*spec)))).value() == *spec) << json;
  EXPECT_TRUE(read_job_outline({write_job_outline(*spec, {})}, {}).value() == *spec) << json;
  return *spec;
}

TEST(JobSpec, NothingOfOneSpecIsLeftInTheNext) {
  const JobSpec plain = accepted("gpu: {count: 1}");
  accepted("workers: 4\nenv: {A: b}\ngpu: {models: A100, count: 2}");
  EXPECT_TRUE(accepted("gpu: {count: 1}") == plain);
  EXPECT_THAT(refusal("retries: 3\ngpu: {models: A100, count: many}"), HasSubstr("gpu.count"));
  EXPECT_TRUE(accepted("gpu: {count: 1}") == plain);
}

TEST(JobSpec, EveryDefaultIsWritten) {
  EXPECT_EQ(spec_to_json(accepted("")),
            R"({"kind":"Job","name":"train","image":"host","command":["run"],"args":[],"source":null,)"
            R"("env":{},"volumes":{},"cpu":null,"memory":null,"gpu":null,"labels":{},"workers":1,)"
            R"("leader":null,"array":null,"retries":0,"grace":"30s","time_limit":null,"after":[],)"
            R"("pool":null,"node_labels":{},"near":[],"priority":50,"preemptible":true,"topology":null,)"
            R"("rdma":false,"host_network":false})");
}

TEST(JobSpec, EveryFieldIsRead) {
  const JobSpec spec = accepted(R"(
env: {PORT: 80}
workers: 4
array: {count: 100, parallelism: 8}
retries: 2
grace: 0
time_limit: 4h
after: [prepare, fetch, prepare]
pool: big
node_labels: {region: eu}
near: [llama, rack=a]
priority: -3
preemptible: no
topology: {require: zone, prefer: rack}
rdma: true
host_network: true)");
  const JobSpec expected{
      .name = "train",
      .workload = {.command = {"run"}, .env = {{"PORT", "80"}}},
      .scheduling = {.priority = -3,
                     .preemptible = false,
                     .where = {.pool = "big",
                               .node_labels = {{"region", "eu"}},
                               .near = {"llama", "rack=a"},
                               .topology = {"zone", "rack"},
                               .rdma = true}},
      .workers = 4,
      .array = JobArray{100, 8},
      .retries = 2,
      .grace = 0s,
      .time_limit = 4h,
      .after = {"prepare", "fetch"},
      .host_network = true,
  };
  EXPECT_TRUE(spec == expected) << spec_to_json(spec);
  EXPECT_TRUE(accepted("array: 3").array == JobArray{3});
}

TEST(JobSpec, ALeaderIsLikeTheOthersInWhatItLeavesOut) {
  const ResourceRequest expected{.cpu = kOneCpu * 4, .memory = gibibytes(8)};
  EXPECT_TRUE(accepted("leader: {gpu: 0, cpu: 4}\ngpu: 8\nmemory: 8Gi").leader == expected);
  EXPECT_EQ(accepted("leader: {cpu: 4}\ngpu: 8").leader.value_or(expected).gpu.count, 8);
  EXPECT_FALSE(accepted("leader: {gpu: 8}\ngpu: 8").leader.has_value());
}

TEST(JobSpec, ASliceIsNamedOrPickedByMemory) {
  const GpuRequest named{.count = 1, .mig = "1g.10gb"};
  EXPECT_TRUE(accepted("gpu: {MIG: 1G.10GB}").workload.resources.gpu == named);
  EXPECT_TRUE(accepted("gpu: 1g.10gb").workload.resources.gpu == named);
  EXPECT_EQ(accepted("gpu: {mig: 1g.10gb+me}").workload.resources.gpu.mig, "1g.10gb+me");
  const GpuRequest picked{.count = 1, .models = {"A30"}, .memory = gibibytes(10), .mig = "auto"};
  EXPECT_TRUE(accepted("gpu: {memory: 10Gi, mig: Auto, models: a30}").workload.resources.gpu == picked);
}

TEST(JobSpec, AWrongFieldIsRefusedWithItsLineNameAndCause) {
  for (const auto& [field, message] : Cases{
           {"wokers: 2", "wokers: unknown field; did you mean workers?"},
           {"max_replicas: 2", "max_replicas: unknown field"},
           {"array: {parallelism: 2}", "array: count is missing"},
           {"array: [1, 2]", "array: expected a whole number from 1 to 100000, but found a list"},
           {"leader: 1", "leader: expected a mapping"},
           {"leader: {gpus: 1}", "leader.gpus: unknown field; did you mean gpu?"},
           {"topology: rack", "topology: say how strict it is"},
           {"topology: {requires: rack}", "topology.requires: unknown field; did you mean require?"},
           {"after: [My_Job]", R"(after[0]: "My_Job" is not a valid name)"},
           {"near: [=a]", "near[0]: a label's key is"},
           {"gpu: {mig: true}", R"(gpu.mig: "true" is not a MIG profile)"},
           {"gpu: {mig: 1g.10}", R"(gpu.mig: "1g.10" is not a MIG profile)"},
           {"gpu: {mig: auto}", "gpu.mig: auto picks a slice by its memory"},
           {"gpu: {mig: 1g.10gb, count: 2}", "gpu.count: a replica or worker can use only one slice"},
           {"gpu: {mig: 1g.10gb, memory: 5Gi}", "gpu.memory: the profile sets the slice's memory"},
           {"gpu: {mig: 1g.10gb, compute: 5%}", "gpu: a slice's profile sets its size"},
       }) {
    EXPECT_THAT(refusal(field), StartsWith("f.yaml:4: " + std::string(message)));
  }
}

TEST(JobSpec, NoQuantityIsNegativeOrHuge) {
  for (const std::string_view field :
       {"gpu: X", "gpu: 'A100:X'", "gpu: {count: X}", "gpu: {memory: X}", "gpu: {compute: X}", "cpu: X",
        "memory: X", "memory: XGi", "workers: X", "array: X", "array: {count: 2, parallelism: X}",
        "retries: X", "grace: X", "time_limit: X", "time_limit: Xh", "leader: {gpu: X}",
        "leader: {memory: X}"}) {
    for (const char* amount : {"-1", "9223372036854775807", "18446744073709551617", "1e30", ".inf", ".nan"}) {
      const std::string written = std::string(field).replace(field.find('X'), 1, amount);
      EXPECT_THAT(refusal(written), StartsWith("f.yaml:4: " + written.substr(0, written.find(':'))))
          << written;
    }
  }
  for (const std::string field : {"workers: 0", "array: 0", "time_limit: 0", "memory: 9Ti"}) {
    EXPECT_THAT(refusal(field), StartsWith("f.yaml:4: " + field.substr(0, field.find(' '))));
  }
  static_assert(kMostJobMemory.value < std::numeric_limits<std::int64_t>::max() / 1'000'000);
}

TEST(JobSpec, WhatThisVersionLacksIsRefusedAndNeverIgnored) {
  for (const char* field : {"schedule: '0 * * * *'", "timezone: UTC", "port: 8888", "secrets: {A: b}",
                            "python: {entry: 'a:b'}", "image: pytorch/pytorch"}) {
    EXPECT_THAT(refusal(field), HasSubstr("not supported by this version")) << field;
  }
}

TEST(JobOutline, HasTheCallersFieldsAndNoCommand) {
  std::string tenant;
  std::optional<Duration> duration;
  const doc::Fields own{doc::field("tenant", tenant, doc::checked_text()),
                        doc::field("duration", duration, doc::maybe(doc::duration(0s, 1h)))};
  const JobSpec spec = read_job_outline({parsed("{name: j1, gpu: 8, tenant: a}")}, own).value();
  EXPECT_EQ(doc::write_json(write_job_outline(spec, own)), R"({"name":"j1","tenant":"a","gpu":{"count":8}})");

  EXPECT_THAT(read_job_outline({parsed("{tennant: a}")}, own).error().message, HasSubstr("mean tenant?"));
  EXPECT_THAT(read_job_outline({parsed("{worker: 1}")}, own).error().message, HasSubstr("mean workers?"));
  EXPECT_THAT(read_job_outline({parsed("{gpu: 1}")}, own).error().message, HasSubstr("name is missing"));
}

}  // namespace
}  // namespace stoker
