#include "roles/gateway/answers.h"

#include <algorithm>

#include "base/unit_text.h"
#include "protocol/api.h"

namespace stoker::gateway::answers {
namespace {

template <typename... Args>
http::Response answer(int status, std::string_view code, fmt::format_string<Args...> format, Args&&... args) {
  return {.status = status, .body = api::error_json(code, fmt::format(format, std::forward<Args>(args)...))};
}

http::Response retry_after(Duration delay, http::Response response) {
  const auto seconds = std::max(std::chrono::ceil<std::chrono::seconds>(delay), 1s);
  response.headers.emplace_back("Retry-After", std::to_string(seconds.count()));
  return response;
}

}  // namespace

http::Response async_unsupported() {
  return answer(
      501, "not_implemented",
      "queued calls are not supported yet; call without `Prefer: respond-async` and wait for the answer");
}

http::Response deleted(const Route& route) {
  return answer(404, "not_found", "the endpoint {} was deleted while the call waited", route.name);
}

http::Response queue_full(const Route& route) {
  return retry_after(1s, answer(429, "overloaded",
                                "the queue of {} is full, with {} calls waiting; try again, or raise "
                                "`max_replicas`, `concurrency` or `max_queue`",
                                route.name, route.policy.max_queue));
}

http::Response refused(const Refusal& refusal, Time now) {
  http::Response response = answer(503, refusal.code, "{}", refusal.message);
  return refusal.retry_at ? retry_after(*refusal.retry_at - now, std::move(response)) : response;
}

http::Response queue_timeout(const Route& route, std::string_view dial_failure) {
  std::string_view reason = route.waiting_for.empty() ? dial_failure : route.waiting_for;
  if (reason.empty()) {
    reason = route.targets.empty() ? "none was ready" : "all were busy";
  }
  return answer(504, "queue_timeout",
                "the call waited {} for a replica of {} ({}); try again, or raise `queue_timeout`",
                to_text(route.policy.queue_timeout), route.name, reason);
}

http::Response first_byte_timeout(const Route& route) {
  return answer(504, "timeout",
                "{} did not begin to answer within {}; raise `timeout` if its calls take longer", route.name,
                to_text(route.policy.timeout));
}

http::Response idle_timeout(const Route& route) {
  return answer(504, "idle_timeout",
                "no byte passed to or from {} for {}; raise `idle_timeout` if its calls pause for longer",
                route.name, to_text(route.policy.idle_timeout));
}

http::Response replica_ended(const Route& route, ReplicaId replica, std::string_view cause) {
  return answer(502, "replica_ended", "replica {} of {} ended during the call: {}", replica, route.name,
                cause);
}

http::Response replica_hung_up(const Route& route, ReplicaId replica) {
  return answer(502, "bad_gateway",
                "replica {0} of {1} closed the connection without an answer; see `stoker logs {1}`", replica,
                route.name);
}

http::Response node_vanished(const Route& route, ReplicaId replica) {
  return answer(502, "node_lost",
                "the node of replica {} of {} stopped answering during the call; call again if that is safe",
                replica, route.name);
}

http::Response bad_response(const Route& route, ReplicaId replica, std::string_view problem) {
  return answer(
      502, "bad_gateway",
      "cannot read the answer from replica {0} of {1}: {2}; check that it serves HTTP/1 on its port", replica,
      route.name, problem);
}

}  // namespace stoker::gateway::answers
