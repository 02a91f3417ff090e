#pragma once

#include <cstdint>
#include <string>

#include "base/id.h"
#include "base/units.h"
#include "core/model/spec.h"

namespace stoker {

struct Endpoint {
  EndpointId id;
  TenantId tenant;
  std::string name;
  Time created;
  bool deleting = false;  // its last replicas are stopping
};

enum class RevisionState : std::uint8_t {
  Starting,  // one replica is being started to prove it
  Serving,   // at most one of an endpoint's revisions
  Failed,
  Retired,
};

struct Revision {
  RevisionId id;
  TenantId tenant;
  EndpointId endpoint;
  int number = 0;  // from 1, within its endpoint
  EndpointSpec spec;
  Time created;
  RevisionState state = RevisionState::Starting;
  std::string failure;  // why it never served
};

}  // namespace stoker
