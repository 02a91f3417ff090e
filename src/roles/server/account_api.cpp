#include "roles/server/api.h"

namespace stoker::api {

std::vector<Rule> account_routes() {
  return {};
}

}  // namespace stoker::api
