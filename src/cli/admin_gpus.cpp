#include "cli/admin_request.h"
#include "cli/console.h"
#include "cli/gpu_text.h"
#include "platform/os/clock.h"

namespace stoker::cli {
namespace {

using Telling = std::string (*)(const api::GpuListing&);

// `route` is what follows the GPU in the path.
Result<> ask_about_gpu(const NamedOptions& options, const std::string& method, const std::string& route,
                       const doc::Value& body, Telling tell) {
  TRY(api::check_gpu_reference(options.name));
  const std::string answer = TRY(ask_server(method, "/v1/gpus/" + options.name + route, body));
  const auto gpu = TRY(parse_answer<api::GpuListing>(answer));
  return options.json ? print_json(answer) : print_result(tell(gpu));
}

}  // namespace

Result<> run_gpu_list(const NamedOptions& options) {
  const std::string answer = TRY(ask_server("GET", "/v1/gpus"));
  const auto gpus = TRY(parse_answer<std::vector<api::GpuListing>>(answer));
  if (options.json) {
    return print_json(answer);
  }
  if (gpus.empty()) {
    print_progress(
        "No node has a GPU. To try Stoker without one, start a node with --simulate-gpus 2xA100-80GB");
    return {};
  }
  return print_result(describe(gpus));
}

Result<> run_gpu_get(const NamedOptions& options) {
  return ask_about_gpu(options, "GET", "", {},
                       [](const api::GpuListing& gpu) { return describe(gpu, now()); });
}

Result<> run_gpu_quarantine(const QuarantineOptions& options) {
  doc::Value body = doc::mapping();
  add_field(body, "reason", options.reason);
  return ask_about_gpu(options, "POST", "/quarantine", body, [](const api::GpuListing& gpu) {
    return fmt::format("{} is quarantined{}: {}", name_of(gpu),
                       gpu.holders.empty() ? "" : ", and its work is being moved", reason_and_next_step(gpu));
  });
}

Result<> run_gpu_release(const NamedOptions& options) {
  return ask_about_gpu(options, "POST", "/release", {}, [](const api::GpuListing& gpu) {
    return gpu.index
               ? fmt::format("{} is released; its node checks it again, and a fault quarantines it anew",
                             name_of(gpu))
               : fmt::format("{} is released; {} no longer has it", gpu.id, gpu.node);
  });
}

Result<> run_gpu_inject(const InjectOptions& options) {
  if (options.xid.has_value() == options.fault.has_value()) {
    return fail(ErrorCode::InvalidInput, "give either --xid or --fault\nSee: stoker gpu inject --help");
  }
  doc::Value body = doc::mapping();
  add_field(body, "xid", options.xid);
  add_field(body, "fault", options.fault);
  return ask_about_gpu(options, "POST", "/inject", body, [](const api::GpuListing& gpu) {
    return fmt::format("Sent to the simulated GPU {0}; to see what follows: stoker gpu get {0}",
                       name_of(gpu));
  });
}

}  // namespace stoker::cli
