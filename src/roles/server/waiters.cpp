#include "roles/server/waiters.h"

namespace stoker {

void Waiters::add(OwnerId owner, http::Responder responder, Duration patience, Check check) {
  Waiter waiter{owner, std::move(responder), std::move(check), std::make_unique<Timer>(loop_)};
  if (answer(waiter, patience <= Duration::zero())) {
    return;
  }
  waiters_.remove_if([](const Waiter& other) { return !other.responder.open(); });
  if (waiters_.size() >= kMaxWaiting) {
    waiter.responder.send(http::error_response(
        {ErrorCode::Overloaded,
         fmt::format("{} requests are already waiting; try again shortly", kMaxWaiting)}));
    return;
  }
  const auto added = waiters_.insert(waiters_.end(), std::move(waiter));
  added->deadline->after(patience, [this, added] {
    CHECK(answer(*added, true));
    waiters_.erase(added);
  });
}

void Waiters::changed(OwnerId owner) {
  waiters_.remove_if([&](const Waiter& waiter) { return waiter.owner == owner && answer(waiter, false); });
}

bool Waiters::answer(const Waiter& waiter, bool time_is_up) {
  Result<std::optional<http::Response>> checked = waiter.check(time_is_up);
  std::optional<http::Response> response =
      checked ? std::move(*checked) : http::error_response(checked.error());
  if (response) {
    waiter.responder.send(*response);
  }
  return response.has_value();
}

}  // namespace stoker
