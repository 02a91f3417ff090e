#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/id.h"
#include "base/units.h"

namespace stoker {

constexpr std::string_view kDefaultTenant = "default";
constexpr int kMaxTenants = 4000;  // each has 65,536 user ids

// In GPUs. A key of the two maps is a model or its family, as in a spec: A100 covers both of its sizes.
struct TenantPolicy {
  MilliGpu quota;                 // guaranteed
  std::optional<MilliGpu> limit;  // hard
  // Of a model named here, only this much is guaranteed. The overall quota is at least the sum of these.
  std::map<std::string, MilliGpu> model_quotas;
  std::map<std::string, MilliGpu> model_limits;
  double weight = 1;          // its part of what is lent; above zero
  bool host_network = false;  // its jobs may ask for their nodes' own network

  bool operator==(const TenantPolicy&) const = default;
};

struct Tenant {
  TenantId id;
  std::string name;
  int number = 0;  // small and never reused; it picks the tenant's range of user ids on every node
  TenantPolicy policy;
};

// Who a token acts for.
struct Caller {
  TenantId tenant;
  std::string tenant_name;
  bool administrator = false;
};

}  // namespace stoker
