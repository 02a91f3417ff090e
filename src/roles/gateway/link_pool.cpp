#include "roles/gateway/link_pool.h"

#include <algorithm>

namespace stoker::gateway {
namespace {

// Bytes that no request asked for would be taken for the next caller's answer.
bool is_stale(http::Stream& link) {
  link.receive();
  return link.hung_up() || !link.input.empty();
}

}  // namespace

void LinkPool::put(ReplicaId replica, Link link, Time now) {
  if (is_stale(*link)) {
    return;
  }
  link->set_owner(owner_);
  link->input.shrink();
  link->output.shrink();
  idle_[replica].push_back({std::move(link), now + kMaxIdle});
}

Link LinkPool::take(ReplicaId replica) {
  const auto found = idle_.find(replica);
  while (found != idle_.end() && !found->second.empty()) {
    Link link = std::move(found->second.back().link);
    found->second.pop_back();
    if (!is_stale(*link)) {
      return link;
    }
  }
  return nullptr;
}

std::optional<Time> LinkPool::sweep(Time now) {
  std::optional<Time> next;
  for (auto& [replica, links] : idle_) {
    std::erase_if(links, [now](const Idle& idle) { return idle.expiry <= now || is_stale(*idle.link); });
    if (!links.empty()) {
      next = std::min(next.value_or(Time::max()), links.front().expiry);
    }
  }
  std::erase_if(idle_, [](const auto& entry) { return entry.second.empty(); });
  return next;
}

}  // namespace stoker::gateway
