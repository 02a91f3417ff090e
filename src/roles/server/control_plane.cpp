#include "roles/server/control_plane.h"

#include "core/control/settle.h"
#include "platform/os/log.h"
#include "platform/store/control_store.h"

namespace stoker {
namespace {

constexpr Duration kStoreRetry = 1s;

}  // namespace

ControlPlane::ControlPlane(EventLoop& loop, Database& database,
                           std::function<void(const control::Effects&)> carry_out)
    : database_(database), carry_out_(std::move(carry_out)), timer_(loop) {}

void ControlPlane::observe(const std::function<void(control::Step)>& event) {
  event({state_, effects_, now()});
  if (stored_) {
    settle();
  }
}

void ControlPlane::settle() {
  const std::optional<Time> review_at = control::settle({state_, effects_, now()});
  const bool was_storing = stored_.has_value();
  if (!effects_.records.empty()) {
    stored_ =
        store::commit(database_, effects_.records)
            .context("changes cannot be stored for now, and are tried again each second; check the disk");
  }
  if (!stored_) {
    if (was_storing) {
      log::if_failed(stored_);
    }
    timer_.after(kStoreRetry, [this] { settle(); });
    return;
  }
  if (review_at) {
    timer_.after(*review_at - now(), [this] { settle(); });
  } else {
    timer_.cancel();
  }
  carry_out_(std::exchange(effects_, {}));
}

}  // namespace stoker
