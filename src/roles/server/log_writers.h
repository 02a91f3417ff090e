#pragma once

#include <set>
#include <tuple>

#include "platform/store/database.h"

namespace stoker {

// A node may write to the log of an endpoint or a job only if it was given some of that work.
class LogWriters {
 public:
  explicit LogWriters(Database& database) : database_(database) {}

  Result<bool> may_write(NodeId node, TenantId tenant, OwnerId owner);

 private:
  Database& database_;
  std::set<std::tuple<NodeId, TenantId, OwnerId>> known_;
};

}  // namespace stoker
