#include "platform/sandbox/numa.h"

#include <gtest/gtest.h>

namespace stoker {
namespace {

// Two sockets of four threads and 8Gi each, and some memory with no CPU.
class NumaTest : public testing::Test {
 protected:
  void SetUp() override {
    add_node("node0", "0-1,4-5\n");
    add_node("node1", "2,3,6-7\n");
    add_node("node2", "\n");
    ASSERT_TRUE(replace_file(folder.path() / "online", "0-2\n"));
  }

  void add_node(const std::string& name, std::string_view cpus) const {
    ASSERT_TRUE(make_folder(folder.path() / name));
    ASSERT_TRUE(replace_file(folder.path() / name / "cpulist", cpus));
    ASSERT_TRUE(replace_file(folder.path() / name / "meminfo",
                             "Node 0 MemTotal:        8388608 kB\nNode 0 MemFree:  1024 kB\n"));
  }

  std::string cpus_for(std::optional<int> node, int cpus, int gib) const {
    return cpus_beside_gpus(read_numa_nodes(usable, folder.path()),
                            {.cpu_cap = kOneCpu * cpus, .memory_cap = gibibytes(gib), .numa_node = node});
  }

  TempFolder folder = TempFolder::make().value();
  std::vector<int> usable{0, 1, 2, 3, 4, 5, 6, 7};
};

TEST_F(NumaTest, PinsOnlyWhatFitsItsNode) {
  EXPECT_EQ(cpus_for(0, 4, 8), "0,1,4,5");
  EXPECT_EQ(cpus_for(1, 1, 1), "2,3,6,7");
  EXPECT_EQ(cpus_for(0, 5, 8), "");
  EXPECT_EQ(cpus_for(0, 4, 9), "");
  EXPECT_EQ(cpus_for(2, 1, 1), "");
  EXPECT_EQ(cpus_for(std::nullopt, 1, 1), "");
}

TEST_F(NumaTest, MemoryPrefersItsNodeEvenIfItIsTooSmall) {
  const NumaNodes nodes = read_numa_nodes(usable, folder.path());
  EXPECT_EQ(memory_beside_gpus(nodes, {.cpu_cap = kOneCpu, .memory_cap = gibibytes(9), .numa_node = 1}), "1");
  EXPECT_EQ(memory_beside_gpus(nodes, {.cpu_cap = kOneCpu, .memory_cap = gibibytes(1), .numa_node = 2}), "");
  EXPECT_EQ(memory_beside_gpus(nodes, {.cpu_cap = kOneCpu, .memory_cap = gibibytes(1)}), "");
}

TEST_F(NumaTest, KeepsToTheCpusThatTheAgentMayUse) {
  usable = {0, 1, 2};
  EXPECT_EQ(cpus_for(0, 2, 1), "0,1");
  usable = {0, 1};
  EXPECT_EQ(cpus_for(0, 2, 1), "");
}

}  // namespace
}  // namespace stoker
