#pragma once

#include <string>
#include <string_view>

#include "base/id.h"

namespace stoker {

constexpr std::string_view kDefaultTenant = "default";
constexpr int kMaxTenants = 4000;  // each has 65,536 user ids

struct Tenant {
  TenantId id;
  std::string name;
  int number = 0;  // small and never reused; it picks the tenant's range of user ids on every node
};

// Who a token acts for.
struct Caller {
  TenantId tenant;
  std::string tenant_name;
  bool administrator = false;
};

}  // namespace stoker
