#include "roles/server/api.h"

namespace stoker::api {

std::vector<Rule> settings_routes() {
  return {};
}

}  // namespace stoker::api
