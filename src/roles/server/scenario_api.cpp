#include "roles/server/api.h"
#include "roles/server/scenario_export.h"

namespace stoker::api {
namespace {

// A long queue takes seconds to write, so that stays off the loop.
Result<> send_scenario(Exchange& exchange, std::string (*write)(const scenario::Scenario&),
                       const char* type) {
  Services& services = exchange.services;
  services.workers.run(
      services.loop,
      [exported = export_scenario(services.control.state(), now()), write, type] {
        return http::Response{200, write(exported), type};
      },
      [responder = exchange.responder](http::Response response) { responder.send(std::move(response)); });
  return {};
}

Result<> get_json(Exchange& exchange) {
  return send_scenario(exchange, scenario::to_json, "application/json");
}

Result<> get_yaml(Exchange& exchange) {
  return send_scenario(exchange, scenario::to_yaml, "application/yaml");
}

}  // namespace

std::vector<Rule> scenario_routes() {
  return {
      {"GET", "/v1/scenario", Access::Administrator, get_json},
      {"GET", "/v1/scenario.yaml", Access::Administrator, get_yaml},
  };
}

}  // namespace stoker::api
