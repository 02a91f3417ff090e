#pragma once

#include <optional>
#include <string>
#include <vector>

#include "platform/os/file.h"
#include "protocol/admin_api.h"

namespace stoker {

struct JoinOptions {
  Path data_dir;
  std::vector<std::string> servers;
  std::optional<std::string> token;
  std::optional<std::string> name;
  std::string host_name;  // the name that it gets if it asks for none, with a number if that is taken
};

// The node's name and credential: those in its data folder, or else new ones in exchange for the join token.
// It blocks. Only Unavailable is worth another try, and a node that has joined before never gets that.
Result<api::Membership> join_cluster(const JoinOptions& options);

}  // namespace stoker
