#include "roles/server/source_check.h"

#include "platform/blob/source_tree.h"

namespace stoker::api {
namespace {

Result<> check_source(const BlobFolder& blobs, TenantId tenant, const std::string& source) {
  const auto fetch = [&](const std::string& digest) { return blobs.get(tenant, digest); };
  for (const SourceFile& file : TRY(load_manifest(source, fetch)).files) {
    for (const std::string& chunk : file.chunks) {
      if (!TRY(blobs.has(tenant, chunk))) {
        return fail(ErrorCode::InvalidInput, "a chunk of {:?} has not been uploaded", file.path);
      }
    }
  }
  return {};
}

}  // namespace

void accept_if_uploaded(const Exchange& exchange, const Workload& workload,
                        std::function<Result<http::Response>()> accept) {
  auto answer = [responder = exchange.responder, accept = std::move(accept)](const Result<>& checked) {
    const Result<http::Response> response = checked ? accept() : Failure(checked.error());
    responder.send(response ? *response : http::error_response(response.error()));
  };
  if (!workload.source) {
    answer({});
    return;
  }
  Services& services = exchange.services;
  services.workers.run(
      services.loop,
      [&services, tenant = exchange.caller.tenant, source = *workload.source] {
        return check_source(services.blobs, tenant, source).context("source");
      },
      std::move(answer));
}

}  // namespace stoker::api
