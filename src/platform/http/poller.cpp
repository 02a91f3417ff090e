#include "platform/http/poller.h"

#include <sys/epoll.h>

#include <array>
#include <span>

#include "platform/http/stream.h"
#include "platform/os/clock.h"

namespace stoker::http {
namespace {

constexpr int kMaxEventsPerTurn = 512;
// Actors that keep waking each other must leave turns for other sockets and for the rest of the loop.
constexpr int kMaxRoundsPerTurn = 4;

Fd make_epoll() {
  Fd epoll(epoll_create1(EPOLL_CLOEXEC));
  CHECK(epoll);
  return epoll;
}

}  // namespace

Poller::Poller(EventLoop& loop)
    : loop_(loop),
      epoll_(make_epoll()),
      watch_(loop, epoll_.get()),
      timer_(loop),
      time_(now()),
      scratch_(std::make_unique_for_overwrite<char[]>(Stream::kMaxRead)) {
  watch_.when_readable([this] { collect_events(); });
}

// No actor runs until every event is noted, so none of them can point at a stream that has since closed.
void Poller::collect_events() {
  std::array<epoll_event, kMaxEventsPerTurn> events;
  const int count = std::max(epoll_wait(epoll_.get(), events.data(), kMaxEventsPerTurn, 0), 0);
  running_ = true;
  for (const epoll_event& event : std::span(events).first(static_cast<std::size_t>(count))) {
    static_cast<Stream*>(event.data.ptr)->note(event.events);
  }
  run_due();
  watch_.when_readable([this] { collect_events(); });
}

void Poller::ring_alarms() {
  time_ = now();
  running_ = true;
  while (!alarms_.empty() && alarms_.begin()->first <= time_) {
    Actor& actor = *alarms_.begin()->second;
    alarms_.erase(alarms_.begin());
    actor.alarm_.reset();
    if (actor.overdue()) {
      actor.wake();
    } else if (actor.deadline_ != Time::max()) {
      actor.alarm_ = alarms_.emplace(actor.deadline_, &actor);
    }
  }
  timer_at_ = Time::max();
  set_timer();
  run_due();
}

void Poller::set_timer() {
  if (!alarms_.empty() && alarms_.begin()->first < timer_at_) {
    timer_at_ = alarms_.begin()->first;
    timer_.after(timer_at_ - now(), [this] { ring_alarms(); });
  }
}

void Poller::run_soon() {
  if (running_ || posted_) {
    return;
  }
  posted_ = true;
  loop_.post([weak = std::weak_ptr(self_)] {
    if (const std::shared_ptr<Poller*> self = weak.lock()) {
      (*self)->posted_ = false;
      (*self)->run_due();
    }
  });
}

void Poller::run_due() {
  running_ = true;
  std::size_t next = 0;
  for (int round = 0; round < kMaxRoundsPerTurn && next < due_.size(); ++round) {
    time_ = now();
    for (const std::size_t end = due_.size(); next < end; ++next) {
      if (Actor* actor = std::exchange(due_[next], nullptr)) {
        actor->due_index_.reset();
        actor->advance();
      }
    }
  }
  running_ = false;

  std::erase(due_, nullptr);
  for (std::size_t index = 0; index < due_.size(); ++index) {
    due_[index]->due_index_ = index;
  }
  if (!due_.empty()) {
    run_soon();
  }
}

Actor::~Actor() {
  if (alarm_) {
    poller_.alarms_.erase(*alarm_);
  }
  if (due_index_) {
    poller_.due_[*due_index_] = nullptr;
  }
}

void Actor::wake() {
  if (!due_index_) {
    due_index_ = poller_.due_.size();
    poller_.due_.push_back(this);
    poller_.run_soon();
  }
}

void Actor::wake_at(Time deadline) {
  deadline_ = deadline;
  if (alarm_) {
    if ((*alarm_)->first <= deadline) {
      return;
    }
    poller_.alarms_.erase(*alarm_);
  }
  alarm_ = poller_.alarms_.emplace(deadline, this);
  poller_.set_timer();
}

}  // namespace stoker::http
