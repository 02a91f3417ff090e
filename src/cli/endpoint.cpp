#include "cli/endpoint.h"

#include "base/text.h"
#include "cli/api_client.h"
#include "cli/console.h"
#include "cli/endpoint_text.h"
#include "platform/os/clock.h"
#include "protocol/suggestion.h"

namespace stoker::cli {
namespace {

// The server answers once the calls in flight have finished.
constexpr Duration kMaxDrainWait = 1h;

Result<Tier> cooler_tier(const std::string& written) {
  const Tier tier = enum_from_name<Tier>(to_lower(written)).value_or(Tier::Warm);
  if (tier == Tier::Parked || tier == Tier::Fork || tier == Tier::Fresh) {
    return tier;
  }
  return fail(ErrorCode::InvalidInput, "--to: {} is not a tier to cool to; use parked, fork or fresh",
              quote(written));
}

}  // namespace

Result<> run_endpoint_list(const EndpointOptions& options) {
  ApiClient server = TRY(ApiClient::from_settings());
  const std::string body = TRY(server.fetch({.url = "/v1/endpoints"}));
  const auto endpoints = TRY(server.parse<std::vector<api::EndpointView>>(body));
  if (options.json) {
    return print_json(body);
  }
  if (endpoints.empty()) {
    print_progress("There are no endpoints. Make one with: stoker deploy FILE");
    return {};
  }
  return print_result(describe(endpoints));
}

Result<> run_endpoint_get(const EndpointOptions& options) {
  const std::string path = TRY(endpoint_path(options.name));
  ApiClient server = TRY(ApiClient::from_settings());
  const std::string body = TRY(server.fetch({.url = path}));
  const auto endpoint = TRY(server.parse<api::EndpointView>(body));
  return options.json ? print_json(body) : print_result(describe(endpoint, now()));
}

Result<> run_endpoint_delete(const EndpointOptions& options) {
  const std::string path = TRY(endpoint_path(options.name));
  ApiClient server = TRY(ApiClient::from_settings());
  TRY(server.fetch({.method = "DELETE", .url = path, .timeout = kMaxDrainWait}));
  return options.json ? print_json(fmt::format(R"({{"name":{},"deleted":true}})", to_json(options.name)))
                      : print_result(fmt::format("{} is deleted", options.name));
}

Result<> run_endpoint_cool(const EndpointOptions& options) {
  const std::string path = TRY(endpoint_path(options.name)) + "/cool";
  api::CoolRequest cooling;
  if (options.tier) {
    cooling.to = TRY(cooler_tier(*options.tier));
  }
  const std::string request = to_json(cooling);
  ApiClient server = TRY(ApiClient::from_settings());
  const std::string body =
      TRY(server.fetch({.method = "POST", .url = path, .body = request, .timeout = kMaxDrainWait}));
  const auto endpoint = TRY(server.parse<api::EndpointView>(body));
  return options.json ? print_json(body)
                      : print_result(fmt::format("{} is cooled; its next call's tier is {}", endpoint.name,
                                                 to_text(endpoint.tier)));
}

}  // namespace stoker::cli
