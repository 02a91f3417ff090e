#include "roles/server/api.h"

namespace stoker::api {

std::vector<Rule> job_routes() {
  return {};
}

}  // namespace stoker::api
