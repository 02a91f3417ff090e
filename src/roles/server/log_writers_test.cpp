#include "roles/server/log_writers.h"

#include <gtest/gtest.h>

#include "platform/store/account_store.h"
#include "platform/store/control_store.h"
#include "platform/store/migrations.h"

namespace stoker {
namespace {

TEST(LogWriters, ANodeWritesOnlyToTheLogsOfWorkThatItWasGiven) {
  constexpr TenantId kTenant{1};
  constexpr NodeId kUsed{2};
  constexpr NodeId kOther{3};
  constexpr EndpointId kEndpoint{4};
  constexpr RevisionId kRevision{5};
  const TempFolder folder = TempFolder::make().value();
  Database database = Database::open(folder.path() / "test.db").value();
  ASSERT_TRUE(migrate(database, migrations()));
  ASSERT_TRUE(store::add_tenant(database, kTenant, "team"));
  const std::vector<Record> records{
      Node{kUsed, "used"},
      Node{kOther, "other"},
      Endpoint{kEndpoint, kTenant, "web"},
      Revision{.id = kRevision, .tenant = kTenant, .endpoint = kEndpoint},
      Replica{
          .id = ReplicaId{6}, .tenant = kTenant, .endpoint = kEndpoint, .revision = kRevision, .node = kUsed},
  };
  ASSERT_EQ(store::commit(database, records), Result<>());

  LogWriters writers(database);
  EXPECT_TRUE(writers.may_write(kUsed, kTenant, as_owner(kEndpoint)).value());
  EXPECT_FALSE(writers.may_write(kOther, kTenant, as_owner(kEndpoint)).value());
  EXPECT_FALSE(writers.may_write(kUsed, TenantId{9}, as_owner(kEndpoint)).value());
}

}  // namespace
}  // namespace stoker
