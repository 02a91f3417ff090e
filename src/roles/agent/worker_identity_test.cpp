#include "roles/agent/worker_identity.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace stoker {
namespace {

using testing::HasSubstr;

StartWorker second_of_two() {
  StartWorker start{.job = JobId{7}, .spec = {.name = "train", .workload = {.command = {"true"}}}};
  start.rank = 1;
  start.gang = 3;
  start.peers = {{NodeId{1}, "192.0.2.1"}, {NodeId{2}, "127.0.0.1"}};
  return start;
}

Environment variables_of(const StartWorker& start, Environment env = {}) {
  EXPECT_TRUE(add_worker_variables(env, start));
  return env;
}

TEST(WorkerIdentity, EachRunOfEachJobHasANetworkOfItsOwn) {
  StartWorker peer = second_of_two();
  StartWorker retried = peer;
  StartWorker other_job = peer;
  peer.rank = 0;
  retried.attempt = 1;
  other_job.job = JobId{8};
  const std::string key = gang_network_of(second_of_two()).value().key;

  EXPECT_EQ(gang_network_of(peer).value().key, key);
  EXPECT_NE(gang_network_of(retried).value().key, key);
  EXPECT_NE(gang_network_of(other_job).value().key, key);
}

TEST(WorkerIdentity, OnTheHostsNetworkEachGangHasItsOwnPort) {
  StartWorker start = second_of_two();
  start.spec.host_network = true;
  Environment env = variables_of(start);
  start.gang = 4;

  EXPECT_FALSE(gang_network_of(start));
  EXPECT_THAT(gang_hosts(start), HasSubstr("192.0.2.1 train-0\n"));
  EXPECT_EQ(env["MASTER_ADDR"], "192.0.2.1");
  EXPECT_NE(env["MASTER_PORT"], variables_of(start)["MASTER_PORT"]);
}

TEST(WorkerIdentity, PeersAreNotReachedThroughAProxy) {
  EXPECT_EQ(variables_of(second_of_two(), {{"no_proxy", "localhost"}})["no_proxy"],
            "localhost,240.83.0.0/19");
}

TEST(WorkerIdentity, TheLongestNameStillMakesAHostName) {
  StartWorker start = second_of_two();
  start.spec.name = std::string(63, 'x');

  EXPECT_EQ(worker_hostname(start, kMaxWorkers - 1), std::string(58, 'x') + "-4095");
}

TEST(WorkerIdentity, RefusesAnOrderThatCannotBeRun) {
  StartWorker start = second_of_two();
  EXPECT_TRUE(check_worker(start));
  start.spec.workload.command.clear();
  EXPECT_THAT(check_worker(start).error().message, HasSubstr("`command`"));
  start.rank = 2;
  EXPECT_THAT(check_worker(start).error().message, HasSubstr("rank 2 in a gang of 2"));
}

}  // namespace
}  // namespace stoker
