#include "protocol/scenario.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace stoker::scenario {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Result<Scenario> read_text(std::string_view text) {
  return read(text, "s.yaml", [](std::string_view) -> Result<std::vector<Gpu>> {
    return fail(ErrorCode::InvalidInput, "no such model");
  });
}

// As an export of real machines has them.
constexpr std::string_view kCluster = R"(
until: 1h
settings: {min_run_time: 5s, pools: {edge: {strategy: spread}}, gpu_models: {}}
tenants: [{name: "007", quota: 2.5, limit: 8, model_limits: {A30: 1}, recent_use: 1.25}]
nodes:
  - name: box
    cpu: 63.5
    pool: edge
    down: {from: 5m}
    data: [{tenant: "007", volumes: {/w: weights}}]
    gpus:
      - count: 2
        model: A30
        memory: 24Gi
        indexes: [4, 6]
        mig_mode: on
        numa_nodes: [0, 1]
        links: ["6:SYS:NV4 7:PIX", "4:SYS:NV4"]
        mig_profiles: [{name: 2g.12gb, memory: 11672Mi, compute_slices: 2, memory_slices: 2, starts: [0, 2], max_instances: 2}]
      - {model: RTX-4090, memory: 24Gi, indexes: [7]}
jobs:
  - {name: a, tenant: "007", gpu: {mig: 2g.12gb}, running: [{node: box, gpus: [4], slice_start: 2, for: 90s}]}
  - {name: b, tenant: "007", age: 1h, after: a, workers: 2, leader: {cpu: 1}, suspended: true}
endpoints: [{name: chat, tenant: "007", calls: 0, running: [{node: box}]}]
)";

TEST(Scenario, ReadsBackAsItWasWritten) {
  const Scenario first = read_text(kCluster).value();
  for (const std::string& text : {to_yaml(first), to_json(first)}) {
    const Result<Scenario> second = read_text(text);
    ASSERT_TRUE(second) << second.error().message;
    EXPECT_EQ(second->settings, first.settings);
    EXPECT_EQ(second->nodes.at(0).node, first.nodes.at(0).node);
    EXPECT_EQ(second->tenants.at(0).policy, first.tenants.at(0).policy);
    EXPECT_EQ(*second->jobs.at(1).spec, *first.jobs.at(1).spec);
    EXPECT_EQ(second->jobs.at(0).running.at(0).slice_start, 2);
    EXPECT_EQ(second->endpoints.at(0).calls, 0);
    EXPECT_EQ(to_json(*second), to_json(first));
  }
}

TEST(Scenario, DescribesAnyGpu) {
  const std::vector<Gpu> gpus = read_text(kCluster).value().nodes.at(0).node.gpus;
  ASSERT_EQ(gpus.size(), 3);
  EXPECT_THAT(gpus[0].links,
              ElementsAre(GpuLink{6, PciePath::CrossSocket, 4}, GpuLink{7, PciePath::OneSwitch}));
  EXPECT_EQ(gpus[1].numa_node, 1);
  EXPECT_EQ(gpus[1].mig_mode, MigMode::On);
  EXPECT_EQ(gpus[2], (Gpu{.index = 7, .model = "RTX-4090", .memory = gibibytes(24), .simulated = true}));
}

TEST(Scenario, RefusesANodeThatMakesNoSense) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"gpus: {model: X}", "nodes[0].gpus.model: no such model, or give its memory"},
      {"gpus: {model: X, memory: 1Gi, count: 2, indexes: [0]}", "nodes[0].gpus.indexes: count is 2"},
      {"gpus: {model: X, memory: 1Gi, count: 2, indexes: [1, 1]}", "two GPUs have the index 1"},
      {"gpus: {model: X, memory: 1Gi, links: ['1:FAST']}", "\"1:FAST\" is not a link"},
      {"gpus: {model: X, memory: 1Gi, mig_mode: auto}", "mig_mode: expected on, off or either"},
      {"gpus: {model: X, memory: 1Gi, mig_mode: on}", "mig_mode: X has no MIG profiles"},
      {"down: {from: 5m, to: 5m}", "nodes[0].down.to: it is not after"},
      {"down: [{from: 5m}, {from: 9m}]", "nodes[0].down[1].from: the node is not up again"},
      {"cpu: -1", "s.yaml:1: nodes[0].cpu: "},
  };
  for (const auto& [fields, fault] : cases) {
    const Result<Scenario> scenario = read_text(fmt::format("nodes: [{{name: n, {}}}]", fields));
    ASSERT_FALSE(scenario) << fields;
    EXPECT_THAT(scenario.error().message, HasSubstr(fault));
  }
}

}  // namespace
}  // namespace stoker::scenario
