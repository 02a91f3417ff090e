#include "platform/os/log.h"
#include "roles/server/api.h"
#include "roles/server/gpu_views.h"

namespace stoker::api {
namespace {

Result<control::GpuPlace> gpu_in_path(const Exchange& exchange) {
  TRY(check_gpu_reference(exchange.arguments[0]));
  return control::find_gpu(exchange.services.control.state(), exchange.arguments[0]);
}

Result<> send_listing(const Exchange& exchange, const control::GpuPlace& gpu, int status = 200) {
  exchange.responder.send(json_response(gpu_listing(exchange.services.control.state(), gpu, now()), status));
  return {};
}

Result<> list_gpus(Exchange& exchange) {
  exchange.responder.send(json_response(gpu_listings(exchange.services.control.state(), now())));
  return {};
}

Result<> get_gpu(Exchange& exchange) {
  return send_listing(exchange, TRY(gpu_in_path(exchange)));
}

Result<> quarantine(Exchange& exchange) {
  const control::GpuPlace gpu = TRY(gpu_in_path(exchange));
  const std::string reason = TRY(read_quarantine_request(exchange.request.body));
  if (exchange.services.control.state().quarantines.contains(gpu.uuid)) {
    return send_listing(exchange, gpu);
  }
  TRY(exchange.services.control.request([&](control::Step step) -> Result<> {
    control::quarantine_gpu(step, gpu, reason.empty() ? "an administrator asked for it" : reason);
    return {};
  }));
  log::info("an administrator has quarantined {}", gpu.uuid);
  return send_listing(exchange, gpu);
}

Result<> release(Exchange& exchange) {
  const control::GpuPlace gpu = TRY(gpu_in_path(exchange));
  TRY(exchange.services.control.request([&](control::Step step) -> Result<> {
    if (!step.state.quarantines.contains(gpu.uuid)) {
      return fail(ErrorCode::Conflict, "{} is not quarantined; `stoker gpu list` shows those that are",
                  exchange.arguments[0]);
    }
    control::release_gpu(step, gpu);
    return {};
  }));
  log::info("an administrator has released {}", gpu.uuid);
  return send_listing(exchange, gpu);
}

Result<> inject(Exchange& exchange) {
  const control::GpuPlace gpu = TRY(gpu_in_path(exchange));
  InjectGpuFault fault = TRY(read_inject_request(exchange.request.body));
  fault.uuid = gpu.uuid;
  TRY(exchange.services.control.request(
      [&](control::Step step) { return control::inject_gpu_fault(step, gpu.node, fault); }));
  return send_listing(exchange, gpu, 202);
}

}  // namespace

std::vector<Rule> gpu_routes() {
  return {
      {"GET", "/v1/gpus", Access::Administrator, list_gpus},
      {"GET", "/v1/gpus/{gpu}", Access::Administrator, get_gpu},
      {"POST", "/v1/gpus/{gpu}/quarantine", Access::Administrator, quarantine},
      {"POST", "/v1/gpus/{gpu}/release", Access::Administrator, release},
      {"POST", "/v1/gpus/{gpu}/inject", Access::Administrator, inject},
  };
}

}  // namespace stoker::api
