#pragma once

#include <variant>
#include <vector>

#include "core/model/endpoint.h"
#include "core/model/node.h"
#include "core/model/replica.h"
#include "core/model/tenant.h"

namespace stoker {

// It goes with its revisions, replicas and logs.
struct DeletedEndpoint {
  TenantId tenant;
  EndpointId endpoint;
};

// One change to what the control plane stores: the object as it now is.
using Record = std::variant<Node, Endpoint, Revision, Replica, DeletedEndpoint>;

// What the control plane needs to go on after a restart.
struct StoredState {
  std::vector<Tenant> tenants;
  std::vector<Node> nodes;
  std::vector<Endpoint> endpoints;
  std::vector<Revision> revisions;  // serving, starting, latest, or with a replica below
  std::vector<Replica> replicas;    // not ended
};

}  // namespace stoker
