#pragma once

#include <string_view>

#include "core/model/route.h"
#include "platform/http/server.h"

// The responses that the gateway makes itself.
namespace stoker::gateway::answers {

http::Response async_unsupported();
http::Response deleted(const Route& route);
http::Response queue_full(const Route& route);
http::Response refused(const Refusal& refusal, Time now);

// `dial_failure` is why the call last failed to reach a replica, or empty.
http::Response queue_timeout(const Route& route, std::string_view dial_failure);
http::Response first_byte_timeout(const Route& route);
http::Response idle_timeout(const Route& route);

http::Response replica_ended(const Route& route, ReplicaId replica, std::string_view cause);
http::Response replica_hung_up(const Route& route, ReplicaId replica);
http::Response node_vanished(const Route& route, ReplicaId replica);
http::Response bad_response(const Route& route, ReplicaId replica, std::string_view problem);

}  // namespace stoker::gateway::answers
