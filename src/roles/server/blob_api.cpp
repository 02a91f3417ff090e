#include "protocol/api.h"
#include "roles/server/api.h"

namespace stoker::api {
namespace {

// Hashing and the disk stay off the loop, where replicas are being started.
void answer_from_worker(const Exchange& exchange, std::move_only_function<Result<http::Response>()> work) {
  exchange.services.workers.run(
      exchange.services.loop, std::move(work),
      [responder = exchange.responder](Result<http::Response> response) {
        responder.send(response ? std::move(*response) : http::error_response(response.error()));
      });
}

Result<> find_missing_blobs(Exchange& exchange) {
  Digests asked = TRY(exchange.body<Digests>());
  answer_from_worker(exchange,
                     [&blobs = exchange.services.blobs, tenant = exchange.caller.tenant,
                      asked = std::move(asked)]() -> Result<http::Response> {
                       Digests missing;
                       for (const std::string& digest : asked.digests) {
                         if (!TRY(blobs.has(tenant, digest))) {
                           missing.digests.push_back(digest);
                         }
                       }
                       return json_response(missing);
                     });
  return {};
}

Result<> put_blob(Exchange& exchange) {
  answer_from_worker(
      exchange,
      [&blobs = exchange.services.blobs, tenant = exchange.caller.tenant, digest = exchange.arguments[0],
       contents = std::move(exchange.request.body)]() -> Result<http::Response> {
        TRY(blobs.put(tenant, digest, contents));
        return http::Response{204};
      });
  return {};
}

// A node may read a tenant's blobs only for a replica or worker of that tenant's that it has been given.
Result<> get_blob_for_node(Exchange& exchange) {
  const ReplicaId replica = ReplicaId::parse(exchange.arguments[0]).value_or(ReplicaId{});
  const std::optional<TenantId> owner = exchange.services.control.state().tenant_of(exchange.node, replica);
  if (!owner) {
    return fail(ErrorCode::NotFound, "this node has no such replica");
  }
  answer_from_worker(exchange,
                     [&blobs = exchange.services.blobs, tenant = *owner,
                      digest = exchange.arguments[1]]() -> Result<http::Response> {
                       std::string contents = TRY(blobs.get(tenant, digest));
                       return http::Response{200, std::move(contents), "application/octet-stream"};
                     });
  return {};
}

}  // namespace

std::vector<Rule> blob_routes() {
  return {
      {"POST", "/v1/blobs/missing", Access::Tenant, find_missing_blobs},
      {"PUT", "/v1/blobs/{digest}", Access::Tenant, put_blob},
      {"GET", "/v1/agent/replicas/{replica}/blobs/{digest}", Access::Node, get_blob_for_node},
  };
}

}  // namespace stoker::api
