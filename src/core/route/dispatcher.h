#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <unordered_map>
#include <vector>

#include "base/units.h"
#include "core/model/route.h"

namespace stoker::route {

// Rises in order of arrival, within an endpoint.
enum class CallNumber : std::uint64_t {};

// One of a replica's `concurrency` slots, held until the call leaves or is put back.
struct Grant {
  CallNumber call{};
  ReplicaId replica;
  bool waited_for_start = false;  // the call arrived before the replica became a target

  bool operator==(const Grant&) const = default;
};

struct Admission {
  enum class Verdict : std::uint8_t { Granted, Queued, QueueFull, Refused };

  Verdict verdict = Verdict::Refused;
  Grant grant;  // if queued, only its `call`
};

// Decides which of one endpoint's calls run, and where. Calls get slots in order of arrival, on the oldest
// replica with room, so that surplus replicas go idle. An event about a call or a replica that is gone does
// nothing, so no order of events can free a slot twice.
//
// After any event, take `next_grant` until there is none, and then `take_refused`.
class Dispatcher {
 public:
  static constexpr Duration kReportInterval = 50ms;
  static constexpr Duration kFirstDialPause = 5ms;
  static constexpr Duration kMaxDialPause = 1s;

  void set_route(Route route, Time now);
  const Route& route() const { return route_; }
  const RouteTarget* find_target(ReplicaId replica) const;

  Admission admit(Time now);
  std::optional<Grant> next_grant(Time now);
  // Empties the queue if the route's refusal is in force.
  std::vector<CallNumber> take_refused();

  // The replica has begun its response.
  void answered(ReplicaId replica);
  // The call was given up unanswered, so the replica may still be busy with it. Others are preferred until it
  // answers again.
  void abandoned(ReplicaId replica);
  void leave(CallNumber call, Time now);
  // The call never reached its replica. It gets its old place in the queue, and the replica gets no call for
  // a time that doubles with each failure, or until the route changes.
  void put_back(CallNumber call, Time now);
  // The replica gets no call before then, whatever the route does.
  void suspend(ReplicaId replica, Time until);

  // When a waiting call could get a slot with no further event.
  std::optional<Time> next_retry() const;

  // When the server should next hear of the load, if anything changed. Urgent news is due at Time::min().
  std::optional<Time> report_due() const;
  Load take_report(Time now);

 private:
  struct Replica {
    TargetLoad load;
    CallNumber first_call_after_start{};
    Duration dial_pause{};
    Time paused_until;
    Time suspended_until;
    bool maybe_busy = false;
  };

  std::optional<std::size_t> index_of(ReplicaId replica) const;
  Replica new_replica(ReplicaId replica, Time now) const;
  bool has_room(std::size_t index) const;
  std::optional<std::size_t> choose(Time now) const;
  Grant grant(CallNumber call, std::size_t index);
  void update_drained(std::size_t index);
  bool refusing() const;

  Route route_;
  std::vector<Replica> replicas_;  // in step with route_.targets
  std::set<CallNumber> queue_;
  std::unordered_map<CallNumber, ReplicaId> running_;  // the replica may have left the route
  std::uint64_t next_call_ = 1;

  bool changed_ = false;
  bool urgent_ = false;
  std::size_t reported_queue_ = 0;
  Time reported_at_;
};

}  // namespace stoker::route
