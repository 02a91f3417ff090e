#include "protocol/spec_file.h"

#include <gmock/gmock.h>
#include <rapidcheck.h>

#include "base/text.h"
#include "protocol/api.h"
#include "protocol/spec_endpoint.h"
#include "protocol/spec_json.h"
#include "protocol/spec_workload.h"

namespace stoker {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;
using testing::StartsWith;
using Cases = std::initializer_list<std::pair<const char*, const char*>>;

constexpr std::string_view kNamed = "kind: Endpoint\nname: web\n";
constexpr std::string_view kServer = "kind: Endpoint\nname: web\ncommand: [serve]\n";

Result<std::vector<EndpointSpec>> read(std::string_view text, const SpecOverrides& overrides = {}) {
  return TRY(read_specs<EndpointSpec>(TRY(doc::parse_file(text, "f.yaml")), "f.yaml", overrides)).specs;
}

std::string refusal(std::string_view text, const SpecOverrides& overrides = {}) {
  const auto specs = read(text, overrides);
  return specs || specs.error().code != ErrorCode::InvalidInput ? "not refused" : specs.error().message;
}

// Every spec that a test accepts must also survive the store, the API and a dry run.
EndpointSpec accepted(std::string_view text, const SpecOverrides& overrides = {}) {
  const auto specs = read(text, overrides);
  if (!specs || specs->size() != 1) {
    ADD_FAILURE() << text << "\n" << refusal(text, overrides);
    return {};
  }
  const EndpointSpec& spec = specs->front();
  EXPECT_TRUE(spec_from_json(spec_to_json(spec)).value() == spec) << spec_to_json(spec);
  EXPECT_TRUE(from_json<api::EndpointView>(to_json(api::EndpointView{.spec = spec})).value().spec == spec);
  EXPECT_TRUE(read(doc::write_yaml(write_endpoint_spec(spec))).value() == *specs) << spec_to_json(spec);
  return spec;
}

std::string server_with(std::string_view fields) {
  return fmt::format("{}{}\n", kServer, fields);
}

TEST(Spec, EveryDefaultIsWritten) {
  EXPECT_EQ(spec_to_json(accepted(kServer)),
            R"({"kind":"Endpoint","name":"web","image":"host","python":null,"command":["serve"],"args":[],)"
            R"("source":null,"env":{},"volumes":{},"cpu":null,"memory":null,"gpu":null,"labels":{},)"
            R"("protocol":"http","port":"$PORT","ready_path":null,"start_timeout":"10m","concurrency":1,)"
            R"("max_queue":20000,"queue_timeout":"10m","timeout":"10m","idle_timeout":"5m","min_replicas":0,)"
            R"("max_replicas":10,"keep_warm":"auto","park":true,"pool":null,"node_labels":{},"near":[],)"
            R"("priority":100,"preemptible":true})");
}

TEST(Spec, EveryFieldIsRead) {
  const EndpointSpec spec = accepted(R"(
KIND: endpoint
name: web
image: {base: host, steps: [{pip_install: [torch, "numpy<3"]}, {pip_install: httpx}]}
command: [python3, server.py]
args: [--port, $PORT, 4]
source: src
env: {FLAG: no, VERSION: 1.10, AGENT: 007, EMPTY: ""}
volumes: {/models/: models, /app/cache: cache}
labels: {example.org/team: søk}
cpu: 70m
memory: 16 GB
protocol: HTTP
port: 8000
ready_path: /healthz?deep=1
start_timeout: 1h30m
concurrency: 8.0
max_queue: 1_000
timeout: 90
idle_timeout: 250ms
min_replicas: 2
max_replicas: 2
keep_warm: 0
park: false
)");
  const EndpointSpec expected{
      .name = "web",
      .workload = {.image = {.steps = {{{"torch", "numpy<3"}}, {{"httpx"}}}},
                   .command = {"python3", "server.py"},
                   .args = {"--port", "$PORT", "4"},
                   .source = "src",
                   .env = {{"FLAG", "no"}, {"VERSION", "1.10"}, {"AGENT", "007"}, {"EMPTY", ""}},
                   .volumes = {{"/models", "models"}, {"/app/cache", "cache"}},
                   .resources = {.cpu = MilliCpu{70}, .memory = Bytes{16'000'000'000}}},
      .labels = {{"example.org/team", "søk"}},
      .port = 8000,
      .ready_path = "/healthz?deep=1",
      .start_timeout = 90min,
      .calls = {.concurrency = 8,
                .max_queue = 1000,
                .queue_timeout = 90min,
                .timeout = 90s,
                .idle_timeout = 250ms},
      .scale = {.min_replicas = 2, .max_replicas = 2, .keep_warm = 0s},
  };
  EXPECT_TRUE(spec == expected) << spec_to_json(spec);
}

TEST(Spec, APythonEntryTakesTheCommandsPlace) {
  const std::string python = fmt::format("{}python: {{entry: 'pkg.app:Embed', snapshot: true}}\n", kNamed);
  EXPECT_TRUE(accepted(python).workload.python == (PythonEntry{"pkg.app:Embed", true}));
  for (const std::string field : {"command: x", "args: [x]", "port: 80", "ready_path: /"}) {
    EXPECT_THAT(refusal(python + field), StartsWith("f.yaml:4: " + field.substr(0, field.find(' '))));
  }
  EXPECT_THAT(refusal(fmt::format("{}python: {{entry: app}}", kNamed)), HasSubstr("is not module:name"));
}

TEST(Spec, ACommandInOneStringRunsInAShellThatGetsTheArguments) {
  EXPECT_THAT(accepted(fmt::format("{}command: a && b", kNamed)).workload.command,
              ElementsAre("/bin/sh", "-c", "a && b"));
  EXPECT_THAT(accepted(fmt::format("{}command: python3 -u\nargs: [a.py]", kNamed)).workload.command,
              ElementsAre("/bin/sh", "-c", R"(python3 -u "$@")", "sh"));
  EXPECT_THAT(refusal(fmt::format("{}command: a && b\nargs: [x]", kNamed)),
              HasSubstr("unclear where args belong"));
}

TEST(Spec, GpusHaveManyForms) {
  for (const auto& [written, meaning] : Cases{
           {"0", "no GPU"},
           {"none", "no GPU"},
           {"any", "1 GPU"},
           {"1.0", "1 GPU"},
           {"2", "2 GPUs"},
           {"0.25", "a share (0.25) of 1 GPU"},
           {"12.5%", "a share (0.125) of 1 GPU"},
           {"a100", "1 A100 GPU"},
           {"h100-80gb:2", "2 H100-80GB GPUs"},
           {"2xL4", "2 L4 GPUs"},
           {"L4:0.5", "a share (0.5) of 1 L4 GPU"},
           {"[A100, h100]", "1 A100 or H100 GPU"},
           {"{min_memory: 40Gi, count: 2}", "2 GPUs of at least 40Gi"},
           {"{memory: 10Gi}", "a share (10Gi) of 1 GPU"},
           {"{count: 2, memory: 10Gi, compute: 25%, models: [A100]}",
            "a share (10Gi, 25% compute) of 2 A100 GPUs"},
       }) {
    EXPECT_EQ(describe(accepted(server_with("gpu: " + std::string(written))).workload.resources.gpu),
              meaning);
  }
}

TEST(Spec, AWrongFieldIsRefusedWithItsLineNameAndCause) {
  for (const auto& [field, message] : Cases{
           {"memroy: 1Gi", "memroy: unknown field; did you mean memory?"},
           {"maxReplicas: 1", "maxReplicas: unknown field; did you mean max_replicas?"},
           {"environment: {}", "environment: unknown field; did you mean env?"},
           {"zzz: 1", "zzz: unknown field; use one of kind, name, image"},
           {"Name: other", "Name: it is given twice"},
           {"memory: 16", R"(memory: "16" is not a size: a unit is missing)"},
           {"memory: 15Mi", R"(memory: "15Mi" is out of range; use 16Mi to)"},
           {"cpu: 9m", R"(cpu: "9m" is out of range; use 0.01 to)"},
           {"cpu: -1", R"(cpu: "-1" is not a number of CPUs: it is negative)"},
           {"cpu: [1]", "cpu: expected a single value, but found a list"},
           {"timeout: 0", R"(timeout: "0" is out of range)"},
           {"concurrency: 0", "concurrency: expected a whole number from 1"},
           {"concurrency: 1.000", "concurrency: expected a whole number"},
           {"concurrency: 4294967297", "concurrency: expected a whole number"},
           {"port: 65536", "port: expected a whole number from 1 to 65535"},
           {"min_replicas: 11", "min_replicas: 11 is more than max_replicas, which is 10"},
           {"ready_path: healthz", R"(ready_path: "healthz" is not a URL's path)"},
           {R"(ready_path: "/\r\nX: y")", R"(ready_path: "/\r\nX: y" is not a URL's path)"},
           {"args: a b", "args: expected a list"},
           {"args: [a, null]", "args[1]: it has no value"},
           {"env: [A=1]", "env: expected a mapping"},
           {"env: {A: }", "env.A: it has no value"},
           {"env: {1A: x}", "env.1A: this is not a variable's name"},
           {"env: {PORT: 1}", "env.PORT: Stoker sets this variable"},
           {"env: {STOKER_X: 1}", "env.STOKER_X: variables that start with STOKER_ are reserved"},
           {"labels: {a b: c}", "labels.a b: a label's key is"},
           {"volumes: {models: /models}", "volumes.models: the key must be an absolute path"},
           {"volumes: {/a/../etc: v}", "volumes./a/../etc: the key must be an absolute path"},
           {"volumes: {/data: My_Data}", R"(volumes./data: "My_Data" is not a valid name)"},
           {"volumes: {/a/b: v, /a: w}", "volumes./a: it overlaps the volume at /a/b"},
           {"image: {steps: [{}]}", "image.steps: a step installs nothing"},
           {"image: {steps: [{pip: [x]}]}", "image.steps[0].pip: unknown field; did you mean pip_install?"},
           {"gpu: 1.5", R"(gpu: "1.5" is neither a count)"},
           {"gpu: 16GB", R"(gpu: "16gb" is neither a count)"},
           {"gpu: -1", R"(gpu: "-1" is neither a count)"},
           {"gpu: yes", "gpu: say how many"},
           {"gpu: A100,H100", R"(gpu: "a100,h100" is not a GPU model)"},
           {"gpu: A100:0", "gpu: it describes GPUs but its count is 0"},
           {"gpu: {model: A100}", "gpu.model: unknown field; did you mean models?"},
           {"gpu: {compute: 25}", R"(gpu.compute: "25" is not a part of a GPU)"},
           {"gpu: {memory: 1Gi, min_memory: 2Gi}", "gpu: min_memory picks whole GPUs"},
           {"gpu: {memory: 1Gi, fraction: 0.5}", "gpu: fraction sets both"},
       }) {
    EXPECT_THAT(refusal(server_with(field)), StartsWith("f.yaml:4: " + std::string(message)));
  }
}

TEST(Spec, ParkingIsTheDefaultWhereverItCanWork) {
  for (const char* gpu : {"0", "1", "H100", "0.25", "{memory: 4Gi}"}) {
    EXPECT_TRUE(accepted(server_with(fmt::format("gpu: {}", gpu))).scale.park) << gpu;
    EXPECT_FALSE(accepted(server_with(fmt::format("gpu: {}\npark: false", gpu))).scale.park) << gpu;
  }
  for (const auto& [gpu, reason] : Cases{{"2", "hang with NCCL"},
                                         {"{count: 2, memory: 4Gi}", "hang with NCCL"},
                                         {"1g.10gb", "fail on slices"},
                                         {"{memory: 10Gi, mig: auto}", "fail on slices"}}) {
    EXPECT_FALSE(accepted(server_with(fmt::format("gpu: {}", gpu))).scale.park) << gpu;
    EXPECT_THAT(refusal(server_with(fmt::format("gpu: {}\npark: true", gpu))),
                testing::AllOf(StartsWith("f.yaml:5: park: "), HasSubstr(reason)));
  }
}

TEST(Spec, TheDefaultOfParkFollowsGpusThatTheCommandLineSets) {
  EXPECT_FALSE(accepted(server_with("gpu: 1"), {.settings = {"gpu=2"}}).scale.park);
  EXPECT_TRUE(accepted(server_with("gpu: 2"), {.settings = {"gpu=0.5"}}).scale.park);
  EXPECT_FALSE(accepted(server_with("park: true"), {.settings = {"gpu=2", "park="}}).scale.park);
}

TEST(Spec, WhatIsMissingIsNamed) {
  EXPECT_THAT(refusal("name: web\ncommand: x"), StartsWith("f.yaml:1: kind is missing"));
  EXPECT_THAT(refusal("kind: Endpoint\ncommand: x"), StartsWith("f.yaml:1: name is missing"));
  EXPECT_THAT(refusal(kNamed), StartsWith("f.yaml:1: command is missing"));
  EXPECT_THAT(refusal("# nothing\n"), StartsWith("f.yaml: it holds no spec"));
  EXPECT_THAT(refusal("some text"), StartsWith("f.yaml:1: a spec is a mapping"));
}

TEST(Spec, WhatThisVersionLacksIsRefusedAndNeverIgnored) {
  for (const char* field : {"secrets: {A: b}", "schedule: x", "protocol: openai", "image: vllm/vllm-openai",
                            "image: {base: 'oci:x'}"}) {
    EXPECT_THAT(refusal(server_with(field)), HasSubstr("not supported by this version")) << field;
  }
}

TEST(Spec, AVolumeHidesNothingThatTheSandboxNeeds) {
  for (const char* path :
       {"/", "//", "/app", "/app/.", "/proc", "/dev/shm", "/run", "/usr/local", "/lib64", "/opt"}) {
    EXPECT_THAT(refusal(server_with(fmt::format("volumes: {{{}: v}}", path))), HasSubstr("pick another path"))
        << path;
  }
  EXPECT_EQ(
      accepted(server_with("volumes: {/library: a, /opt/models: b, /lib-x: c}")).workload.volumes.size(), 3);
}

TEST(Spec, TheLargestCommandLineStillReadsBack) {
  const auto with_size = [](std::int64_t size) {
    std::string escapes;
    for (std::int64_t i = std::ssize(std::string_view("serve A= ")); i < size; ++i) {
      escapes += "\\e";
    }
    return server_with(fmt::format(R"(env: {{A: "{}"}})", escapes));
  };
  EXPECT_EQ(accepted(with_size(kMaxCommandAndEnvSize.value)).workload.env.size(), 1);
  EXPECT_THAT(refusal(with_size(kMaxCommandAndEnvSize.value + 1)), HasSubstr("the limit is 65536"));
}

TEST(Spec, AnyTextSurvivesBeingStored) {
  const EndpointSpec plain = accepted(kServer);
  EXPECT_TRUE(rc::check([&](const std::string& bytes) {
    EndpointSpec spec = plain;
    spec.workload.args = {to_valid_utf8(bytes), "🔥\u2028\u0085\x7f\\u0041\"", "null"};
    spec.workload.env["A"] = to_valid_utf8(bytes);
    RC_ASSERT(bool{spec_from_json(spec_to_json(spec)).value() == spec});
  }));
}

TEST(Spec, JsonFromTheApiIsOneObjectAndNeverYaml) {
  EXPECT_THAT(spec_from_json(kServer).error().message, StartsWith("not valid JSON"));
  EXPECT_THAT(spec_from_json("[]").error().message, StartsWith("a spec is a mapping"));
  EXPECT_THAT(spec_from_json(R"({"cpu": 0})").error().message, StartsWith(R"(cpu: "0" is out of range)"));
}

TEST(SpecFile, HoldsSeveralSpecsWithDifferentNames) {
  const std::string two = fmt::format("{}---\nkind: Endpoint\nname: other\ncommand: x\n", kServer);
  const std::vector<EndpointSpec> specs = read(two).value();
  ASSERT_EQ(specs.size(), 2);
  EXPECT_TRUE(read(fmt::format("[{},{}]", spec_to_json(specs[0]), spec_to_json(specs[1]))).value() == specs);
  EXPECT_THAT(refusal(fmt::format("{0}---\n{0}", kServer)),
              StartsWith("f.yaml:6: name: an earlier spec is named web"));

  EXPECT_EQ(accepted(two, {.name = "other"}).workload.command.back(), "x");
  EXPECT_THAT(refusal(two, {.name = "othre"}), HasSubstr("did you mean other?"));
}

TEST(SpecFile, EachKindIsTakenApartAndTheOtherIsNamed) {
  const std::string job = "kind: job\nname: train\ncommand: x\nworkers: 2\n";
  const auto documents = doc::parse_file(fmt::format("{}---\n{}", kServer, job), "f.yaml").value();

  const auto endpoints =
      read_specs<EndpointSpec>(documents, "f.yaml", {.settings = {"concurrency=2"}}).value();
  EXPECT_EQ(endpoints.specs.size(), 1);
  EXPECT_EQ(endpoints.left, "Left the job train; submit it with: stoker submit f.yaml");
  const auto jobs = read_specs<JobSpec>(documents, "f.yaml", {.name = "again"}).value();
  EXPECT_EQ(jobs.specs.at(0).name, "again");
  EXPECT_EQ(jobs.left, "Left the endpoint web; deploy it with: stoker deploy f.yaml");

  EXPECT_EQ(refusal(job), "f.yaml: it holds only the job train; submit it with: stoker submit f.yaml");
  EXPECT_THAT(read_specs<JobSpec>(documents, "f.yaml", {.name = "web"}).error().message,
              HasSubstr("an endpoint and a job are both named web"));
  EXPECT_THAT(refusal("workers: 2\nkind: Jbo"), StartsWith(R"(f.yaml:2: kind: "Jbo" is unknown)"));
  EXPECT_THAT(spec_from_json(R"({"kind": "Job"})").error().message, HasSubstr("does not belong here"));
}

TEST(Spec, AnEndpointSaysWhereItRuns) {
  const SchedulingPolicy expected{
      .priority = 7, .preemptible = false, .where = {"p", {{"region", "eu"}}, {"db"}}};
  EXPECT_TRUE(
      accepted(server_with("pool: p\nnode_labels: {region: eu}\nnear: db\npriority: 7\npreemptible: no"))
          .scheduling == expected);
  EXPECT_EQ(accepted(server_with("gpu: {mig: 1g.10gb}")).workload.resources.gpu.mig, "1g.10gb");
}

// Or else the first deploy after an upgrade would make a revision.
TEST(Spec, OneStoredWithoutTheSchedulingFieldsIsUnchanged) {
  const std::string_view stored =
      R"({"kind":"Endpoint","name":"web","image":"host","python":null,"command":["serve"],"args":[],)"
      R"("source":null,"env":{},"volumes":{},"cpu":null,"memory":"1Pi","gpu":null,"labels":{},)"
      R"("protocol":"http","port":"$PORT","ready_path":null,"start_timeout":"10m","concurrency":1,)"
      R"("max_queue":20000,"queue_timeout":"10m","timeout":"10m","idle_timeout":"5m","min_replicas":0,)"
      R"("max_replicas":10,"keep_warm":"auto"})";
  EXPECT_TRUE(spec_from_json(stored).value() == accepted(server_with("memory: 1024Ti")));
}

TEST(SpecFile, TheCommandLineOverridesIt) {
  const EndpointSpec spec =
      accepted(server_with("env: {A: 1, a: 2}\ncpu: 1\nmemory: 1Gi"),
               {.name = "renamed",
                .settings = {"cpu=2", "memory=", "env.A=[x]=null", "args=[a, 'b c']", "gpu.memory=4Gi"}});
  EXPECT_EQ(spec.name, "renamed");
  EXPECT_EQ(spec.workload.resources.cpu, kOneCpu * 2);
  EXPECT_EQ(spec.workload.resources.memory, std::nullopt);
  EXPECT_EQ(spec.workload.resources.gpu.memory, gibibytes(4));
  EXPECT_THAT(spec.workload.env, ElementsAre(Pair("A", "[x]=null"), Pair("a", "2")));
  EXPECT_THAT(spec.workload.args, ElementsAre("a", "b c"));

  EXPECT_THAT(refusal(kServer, {.name = "A"}), StartsWith("--name: name:"));
  EXPECT_THAT(refusal(kServer, {.settings = {"cpu"}}), HasSubstr("is not FIELD=VALUE"));
  EXPECT_THAT(refusal(kServer, {.settings = {"cpus=1"}}), StartsWith("--set: cpus: unknown field"));
  EXPECT_THAT(refusal(kServer, {.settings = {"name.x=1"}}), HasSubstr("name is not a mapping"));
}

}  // namespace
}  // namespace stoker
