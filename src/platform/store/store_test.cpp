#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "platform/store/account_store.h"
#include "platform/store/control_store.h"
#include "platform/store/log_store.h"
#include "platform/store/migrations.h"

namespace stoker::store {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;

constexpr TenantId kAda{1};
constexpr TenantId kBob{2};
constexpr EndpointId kEndpoint{10};
constexpr NodeId kNode{20};

Revision revision(int number, RevisionState state) {
  return {{100 + number}, kAda, kEndpoint, number, {"model", {.command = {"serve"}}}, Time(1s), state};
}

Replica replica(std::int64_t id, int revision_number, bool ended) {
  Replica made{{id}, kAda, kEndpoint, {100 + revision_number}, kNode};
  if (ended) {
    made.state = ReplicaState::Ended;
    made.exit = Exit{ExitKind::Crashed, 3, "boom", Time(Duration(id))};
  }
  return made;
}

class Store : public testing::Test {
 protected:
  Store() {
    EXPECT_TRUE(migrate(database_, migrations()));
    EXPECT_TRUE(add_tenant(database_, kAda, "ada"));
    EXPECT_TRUE(add_tenant(database_, kBob, "bob"));
    save({Node{kNode, "n1"}, Endpoint{kEndpoint, kAda, "model"}, revision(1, RevisionState::Serving)});
  }

  void save(const std::vector<Record>& records) { EXPECT_EQ(commit(database_, records), Result<>()); }
  std::vector<LogLine> log_of(TenantId tenant) {
    return read_log(database_, tenant, as_owner(kEndpoint), 0, 100'000).value();
  }

  TempFolder folder_ = TempFolder::make().value();
  Database database_ = Database::open(folder_.path() / "test.db").value();
};

TEST_F(Store, ARestartLoadsWhatIsStillNeeded) {
  save({revision(1, RevisionState::Retired), revision(2, RevisionState::Retired),
        revision(3, RevisionState::Serving), revision(4, RevisionState::Failed), replica(1, 1, false),
        replica(2, 2, true)});
  Database reopened = Database::open(folder_.path() / "test.db").value();
  const StoredState state = load_state(reopened).value();
  std::set<int> numbers;
  for (const Revision& loaded : state.revisions) {
    numbers.insert(loaded.number);
    EXPECT_EQ(loaded.spec, revision(1, RevisionState::Serving).spec);
  }
  EXPECT_EQ(numbers, (std::set{1, 3, 4}));
  EXPECT_EQ(state.replicas.size(), 1);
  EXPECT_EQ(state.tenants.at(1).number, 1);
}

TEST_F(Store, ACommitIsAllOrNothing) {
  const std::vector<Record> records{replica(1, 1, false), replica(2, 77, false)};
  EXPECT_FALSE(commit(database_, records));
  EXPECT_THAT(load_state(database_)->replicas, IsEmpty());
}

TEST_F(Store, AnEndIsFinalAndOnlyTheLatestAreKept) {
  for (int id = 1; id <= kEndedReplicasKept + 5; ++id) {
    save({replica(id, 1, true)});
  }
  save({replica(50, 1, false)});
  const std::vector<EndedReplica> ended = ended_replicas(database_, kAda, kEndpoint, 1000).value();
  EXPECT_EQ(ended.size(), kEndedReplicasKept);
  EXPECT_EQ(ended[0].replica.id.value, kEndedReplicasKept + 5);
  EXPECT_THAT(load_state(database_)->replicas, IsEmpty());
}

TEST_F(Store, AQuarantineLastsUntilItsRelease) {
  const Quarantine first{"GPU-a", kNode, "Xid 79", Time(5s)};
  const Quarantine again{"GPU-a", kNode, "Xid 48", Time(6s)};
  const Quarantine other{"GPU-b", kNode, "its fan", Time(7s)};
  save({first, other, again, Node{kNode, "n1"}});
  Database reopened = Database::open(folder_.path() / "test.db").value();
  EXPECT_THAT(load_state(reopened)->quarantines, testing::UnorderedElementsAre(again, other));

  save({ReleasedGpu{"GPU-a"}, ReleasedGpu{"GPU-unknown"}});
  EXPECT_THAT(load_state(reopened)->quarantines, testing::ElementsAre(other));
}

TEST_F(Store, AReplicasRowFollowsItAsItParksAndResumesOnAnotherGpu) {
  Replica kept = replica(1, 1, false);
  kept.allocation.gpus = {{.index = 0, .uuid = "GPU-a", .whole = true}};
  kept.start = StartReport{.tier = Tier::Fresh};
  save({kept});

  kept.state = ReplicaState::Parked;
  kept.parking = Parking{1, Time(5s), kept.allocation};
  kept.allocation = {.memory_reserved = gibibytes(9)};
  save({kept});
  const Replica parked = load_state(database_)->replicas.at(0);
  EXPECT_EQ(parked.state, ReplicaState::Parked);
  EXPECT_TRUE(parked.allocation == kept.allocation);
  EXPECT_TRUE(parked.parking == kept.parking);

  kept.state = ReplicaState::Ready;
  kept.allocation.gpus = {{.index = 1, .uuid = "GPU-b", .whole = true}};
  kept.start = StartReport{.tier = Tier::Parked};
  save({kept});
  EXPECT_EQ(load_state(database_)->replicas.at(0).allocation.gpus.at(0).uuid, "GPU-b");
  EXPECT_TRUE(latest_start(database_, kAda, kept.revision).value() == kept.start);
}

TEST_F(Store, AReplicaFromBeforeParkingLoadsAfterTheMigration) {
  constexpr std::size_t kBeforeParking = 3;
  Database old = Database::open(folder_.path() / "old.db").value();
  const std::vector<std::string_view> earlier(migrations().begin(), migrations().begin() + kBeforeParking);
  ASSERT_TRUE(migrate(old, earlier));
  ASSERT_TRUE(add_tenant(old, kAda, "ada"));
  const std::vector<Record> records{Node{kNode, "n1"}, Endpoint{kEndpoint, kAda, "model"},
                                    revision(1, RevisionState::Serving)};
  ASSERT_TRUE(commit(old, records));
  ASSERT_TRUE(old.run(
      "INSERT INTO replicas (id, tenant_id, endpoint_id, revision_id, node_id, allocation_json, state, "
      "created, pid) VALUES (1, $1, $2, 101, $3, '{}', 'ready', 0, 7)",
      {kAda, kEndpoint, kNode}));

  ASSERT_TRUE(migrate(old, migrations()));

  const Replica loaded = load_state(old)->replicas.at(0);
  EXPECT_EQ(loaded.pid, 7);
  EXPECT_FALSE(loaded.parking);
}

TEST_F(Store, AnotherTenantsIdsFindAndChangeNothing) {
  save({replica(1, 1, true)});
  const std::vector<LogLine> lines{{.number = 1, .text = "hello"}};
  EXPECT_TRUE(append_log(database_, kAda, as_owner(kEndpoint), SandboxId{1}, lines));
  EXPECT_TRUE(append_log(database_, kBob, as_owner(kEndpoint), SandboxId{2}, lines));
  save({DeletedEndpoint{kBob, kEndpoint}});

  EXPECT_FALSE(find_revision(database_, kBob, kEndpoint, 1));
  EXPECT_THAT(ended_replicas(database_, kBob, kEndpoint, 10).value(), IsEmpty());
  EXPECT_THAT(log_of(kBob), IsEmpty());
  EXPECT_EQ(log_of(kAda).size(), 1);
}

TEST_F(Store, LogsAreBoundedAndARepeatedBatchIsStoredOnce) {
  std::vector<LogLine> lines;
  for (int number = 1; number <= 1500; ++number) {
    lines.push_back({.number = number, .text = fmt::format("{:<8000}", number)});
  }
  EXPECT_TRUE(append_log(database_, kAda, as_owner(kEndpoint), SandboxId{1}, lines));
  const std::vector<LogLine> kept = log_of(kAda);
  EXPECT_NEAR(kept.size(), kLogBytesKept.value / 8064.0, 1);

  EXPECT_TRUE(append_log(database_, kAda, as_owner(kEndpoint), SandboxId{1}, std::span(lines).last(400)));
  EXPECT_EQ(log_of(kAda).size(), kept.size());
  const std::int64_t tail = log_tail_start(database_, kAda, as_owner(kEndpoint), 2).value();
  EXPECT_THAT(read_log(database_, kAda, as_owner(kEndpoint), tail, 10)->at(0).text,
              testing::StartsWith("1499 "));
}

TEST_F(Store, MigrationsRunOnceAndANewerSchemaIsRefused) {
  std::vector<std::string_view> newer(migrations().begin(), migrations().end());
  newer.emplace_back("CREATE TABLE half (id BIGINT); CREATE TABLE broken (");
  EXPECT_FALSE(migrate(database_, newer));
  newer.back() = "CREATE TABLE half (id BIGINT)";
  EXPECT_TRUE(migrate(database_, newer));
  EXPECT_TRUE(migrate(database_, newer));
  EXPECT_THAT(migrate(database_, migrations()).error().message, HasSubstr("run the newer version"));
}

}  // namespace
}  // namespace stoker::store
