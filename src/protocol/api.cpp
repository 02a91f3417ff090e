#include "protocol/api.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "protocol/admin_api.h"
#include "protocol/model_fields.h"

namespace stoker {

BOOST_DESCRIBE_ENUM(ErrorCode, InvalidInput, Unauthenticated, Forbidden, NotFound, Conflict, TooLarge,
                    Unsatisfiable, Overloaded, Unavailable, Timeout, Internal)

namespace api {

BOOST_DESCRIBE_ENUM(EndpointState, Starting, Waiting, Ready, Idle, Failing, Failed, Deleting)

BOOST_DESCRIBE_STRUCT(Info, (), (version, gateway_url, tenant, administrator))
BOOST_DESCRIBE_STRUCT(Digests, (), (digests))
BOOST_DESCRIBE_STRUCT(Deployment, (), (name, revision, changed, url))
BOOST_DESCRIBE_STRUCT(RevisionView, (), (number, state, reason, created, start))
BOOST_DESCRIBE_STRUCT(ReplicaView, (),
                      (id, revision, node, state, pid, in_flight, created, allocation, gpus, start, exit,
                       resuming, parked_memory))
BOOST_DESCRIBE_STRUCT(TemplateView, (), (node, state, snapshot, memory, note))
BOOST_DESCRIBE_STRUCT(TierView, (), (tier, usable, reason))
BOOST_DESCRIBE_STRUCT(EndpointView, (),
                      (name, url, state, reason, tier, revision, queued, in_flight, created, spec, replicas,
                       exits, templates, tiers))
BOOST_DESCRIBE_STRUCT(CoolRequest, (), (to))
BOOST_DESCRIBE_STRUCT(LogLineView, (), (number, time, origin, stream, text))
BOOST_DESCRIBE_STRUCT(LogPage, (), (lines, next))
BOOST_DESCRIBE_STRUCT(GpuView, (), (gpu, memory_allocated, compute_allocated, quarantined))
BOOST_DESCRIBE_STRUCT(NodeView, (),
                      (name, connected, cpu, cpu_reserved, memory, memory_reserved, gpus, pool, labels,
                       address, rdma, quarantined_gpus, parked_replicas, parked_memory))
BOOST_DESCRIBE_STRUCT(TokenView, (), (id, tenant, administrator, created))
BOOST_DESCRIBE_STRUCT(NewToken, (), (token, id, tenant))
BOOST_DESCRIBE_STRUCT(JoinToken, (), (token, expires))
BOOST_DESCRIBE_STRUCT(Greeting, (), (protocol, version))
BOOST_DESCRIBE_STRUCT(Membership, (), (name, credential))
BOOST_DESCRIBE_STRUCT(Login, (), (url, token))
BOOST_DESCRIBE_STRUCT(ErrorDetail, (), (code, message, traceback))
BOOST_DESCRIBE_STRUCT(ErrorBody, (), (error))

}  // namespace api

STOKER_ENUM_NAMES(Tier);
STOKER_ENUM_NAMES(RevisionState);
STOKER_ENUM_NAMES(ReplicaState);
STOKER_ENUM_NAMES(ExitKind);
STOKER_ENUM_NAMES(TemplateState);
STOKER_ENUM_NAMES(LogStream);
STOKER_ENUM_NAMES(LineEnd);
STOKER_ENUM_NAMES(api::EndpointState);

STOKER_JSON(std::string);
STOKER_JSON(Allocation);
STOKER_JSON(Parking);
STOKER_JSON(StartReport);
STOKER_JSON(Exit);
STOKER_JSON(Node);
STOKER_JSON(TenantPolicy);
STOKER_JSON(SchedulerSettings);
STOKER_JSON(SourceManifest);
STOKER_JSON(api::Info);
STOKER_JSON(api::Digests);
STOKER_JSON(api::Deployment);
STOKER_JSON(api::RevisionView);
STOKER_JSON(api::EndpointView);
STOKER_JSON(std::vector<api::EndpointView>);
STOKER_JSON(api::CoolRequest);
STOKER_JSON(api::LogLineView);
STOKER_JSON(api::LogPage);
STOKER_JSON(std::vector<api::NodeView>);
STOKER_JSON(api::NodeView);
STOKER_JSON(std::vector<api::TokenView>);
STOKER_JSON(api::NewToken);
STOKER_JSON(api::JoinToken);
STOKER_JSON(api::Greeting);
STOKER_JSON(api::Membership);
STOKER_JSON(api::Login);
STOKER_JSON(api::ErrorBody);

namespace api {
namespace {

constexpr std::size_t kMaxQuotedBody = 300;

constexpr std::array<std::pair<ErrorCode, int>, 11> kStatuses{{
    {ErrorCode::InvalidInput, 400},
    {ErrorCode::Unauthenticated, 401},
    {ErrorCode::Forbidden, 403},
    {ErrorCode::NotFound, 404},
    {ErrorCode::Conflict, 409},
    {ErrorCode::TooLarge, 413},
    {ErrorCode::Unsatisfiable, 422},
    {ErrorCode::Overloaded, 429},
    {ErrorCode::Internal, 500},
    {ErrorCode::Unavailable, 503},
    {ErrorCode::Timeout, 504},
}};

}  // namespace

std::string error_json(std::string_view code, std::string_view message) {
  return fmt::format(R"({{"error":{{"code":{},"message":{}}}}})", to_json(std::string(code)),
                     to_json(std::string(message)));
}

std::string error_json(const Error& error) {
  return error_json(enum_name(error.code), error.message);
}

int http_status(ErrorCode code) {
  return std::ranges::find(kStatuses, code, &std::pair<ErrorCode, int>::first)->second;
}

Error error_from_response(int status, std::string_view body) {
  const auto* known = std::ranges::find(kStatuses, status, &std::pair<ErrorCode, int>::second);
  const ErrorCode code = known != kStatuses.end() ? known->first : ErrorCode::Internal;
  const Result<ErrorBody> parsed = from_json<ErrorBody>(body);
  if (parsed && !parsed->error.message.empty()) {
    return {code, parsed->error.message};
  }
  return {code, fmt::format("HTTP {}: {}", status, to_valid_utf8(trim(body.substr(0, kMaxQuotedBody))))};
}

}  // namespace api
}  // namespace stoker
