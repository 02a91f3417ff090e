#pragma once

#include <string>
#include <vector>

namespace stoker {

// One worker's place on the network that joins its gang.
struct GangNetwork {
  std::string key;  // the same for all workers of one run of a job, and for no others
  int rank = 0;
  std::vector<std::string> node_addresses;  // by rank
};

}  // namespace stoker
