#pragma once

#include <string>

#include "platform/blob/blob_folder.h"
#include "roles/server/accounts.h"
#include "roles/server/agent_links.h"
#include "roles/server/control_plane.h"
#include "roles/server/waiters.h"

namespace stoker::api {

// The parts of a server that its routes may use.
struct Services {
  EventLoop& loop;
  WorkerPool& workers;
  Database& database;
  const BlobFolder& blobs;
  Accounts& accounts;
  ControlPlane& control;
  AgentLinks& agents;
  Waiters& waiters;
  std::string gateway_url;
};

}  // namespace stoker::api
