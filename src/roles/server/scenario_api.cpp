#include "roles/server/api.h"

namespace stoker::api {

std::vector<Rule> scenario_routes() {
  return {};
}

}  // namespace stoker::api
