#include "roles/agent/slices.h"

#include <algorithm>

#include "platform/gpu/slice_geometry.h"
#include "platform/os/clock.h"
#include "platform/os/log.h"

namespace stoker {
namespace {

// Overlapping, or one more of a profile that has media engines than the GPU has engines for.
bool is_in_the_way(const Slice& existing, const Slice& wanted) {
  return slices_overlap(existing, wanted) || (existing.profile.contains('+') && wanted.profile.contains('+'));
}

}  // namespace

bool Slices::Card::is_held(const Slice& slice) const {
  return std::ranges::any_of(holders, [&](const auto& holder) { return holder.second == slice; });
}

bool Slices::Card::has_mode_for(const GpuGrant& grant) const {
  return found.gpu.mig_mode != (grant.slice ? MigMode::Off : MigMode::On);
}

// The driver may outlive this object.
template <typename Step>
auto Slices::while_alive(Step step) {
  return [alive = std::weak_ptr(alive_), step = std::move(step)](auto... results) mutable {
    if (!alive.expired()) {
      step(std::move(results)...);
    }
  };
}

Slices::Slices(EventLoop& loop, GpuDriver& driver, const GpuInventory& inventory,
               std::function<void(const NodeGpu&)> on_changed, SliceLimits limits)
    : loop_(loop), driver_(driver), on_changed_(std::move(on_changed)), limits_(limits), review_(loop) {
  for (const NodeGpu& found : inventory.gpus) {
    if (!found.gpu.mig_profiles.empty() || found.gpu.mig_mode != MigMode::Either) {
      cards_.try_emplace(found.gpu.uuid, loop, found);
    }
  }
  if (!cards_.empty()) {
    review_.after(limits_.review, [this] { review_all(); });
  }
}

// As a device, since other mounts are `nodev`. A replica's cgroup says which of the folder's nodes it may
// open.
void Slices::equip(const GpuInventory& inventory, SandboxConfig& config) {
  if (inventory.capability_folder) {
    log::if_failed(make_folder(*inventory.capability_folder));
    config.devices.push_back({*inventory.capability_folder});
  }
}

void Slices::hold(ReplicaId replica, const Allocation& allocation) {
  for (const GpuGrant& grant : allocation.gpus) {
    if (const auto card = cards_.find(grant.uuid); card != cards_.end()) {
      card->second.holders[replica] = grant.slice;
    }
  }
}

void Slices::prepare(ReplicaId replica, const Allocation& allocation, Done done) {
  release(replica);
  const auto request = std::make_shared<Request>(
      replica, std::deque<GpuGrant>(allocation.gpus.begin(), allocation.gpus.end()));
  request->done = std::move(done);
  requests_[replica] = request;
  loop_.post(while_alive([this, request] { go_on(request); }));
}

void Slices::release(ReplicaId replica) {
  if (const auto request = requests_.extract(replica)) {
    request.mapped()->done = nullptr;
  }
  for (auto& [uuid, card] : cards_) {
    card.holders.erase(replica);
  }
}

void Slices::go_on(const std::shared_ptr<Request>& request) {
  for (; request->done && !request->grants.empty(); request->grants.pop_front()) {
    const GpuGrant& grant = request->grants.front();
    const auto found = cards_.find(grant.uuid);
    if (found == cards_.end()) {
      if (grant.slice) {
        answer(request, fail(ErrorCode::NotFound, "the node has no GPU {} with MIG", grant.uuid));
      }
      continue;
    }
    Card& card = found->second;
    // Most starts need nothing, and should not wait for a review.
    const bool contested =
        std::ranges::any_of(card.queue, [](const auto& other) { return other != nullptr; });
    if (grant.slice || !card.has_mode_for(grant) || contested) {
      request->tries = 0;
      enqueue(card, request);
      return;
    }
    card.holders[request->replica] = std::nullopt;
  }
  answer(request, request->slices);
}

void Slices::answer(const std::shared_ptr<Request>& request, Result<std::vector<CutSlice>> result) {
  Done done = std::exchange(request->done, nullptr);
  if (!done) {
    return;
  }
  requests_.erase(request->replica);
  if (!result) {
    release(request->replica);
  }
  done(std::move(result));
}

void Slices::enqueue(Card& card, std::shared_ptr<Request> request) {
  card.queue.push_back(std::move(request));
  if (card.queue.size() == 1) {
    work(card);
  }
}

void Slices::next(Card& card) {
  card.queue.pop_front();
  if (!card.queue.empty()) {
    loop_.post(while_alive([this, &card] { work(card); }));
  }
}

// Takes one step for the first in the queue. Each step that changes the GPU comes back here to look again.
void Slices::work(Card& card) {
  const std::shared_ptr<Request> request = card.queue.front();
  if (!request) {
    review(card);
  } else if (!request->done) {
    next(card);
  } else if (!card.has_mode_for(request->grants.front())) {
    change_mode(card);
  } else if (!request->grants.front().slice) {
    succeed(card, std::nullopt);
  } else {
    driver_.list_slices(card.uuid(),
                        while_alive([this, &card](const Result<std::vector<CutSlice>>& existing) {
                          existing ? make_slice(card, *existing) : retry_or_give_up(card, existing.error());
                        }));
  }
}

void Slices::change_mode(Card& card) {
  if (!may_change_mode_) {
    give_up(card, {ErrorCode::Forbidden,
                   "its pool does not allow that; run `stoker pool set POOL --change-mig-mode`"});
    return;
  }
  if (card.stuck) {
    give_up(card, {ErrorCode::Unavailable, card.stuck->first});
    return;
  }
  if (!card.holders.empty()) {
    retry_or_give_up(
        card, {ErrorCode::Conflict, fmt::format("replica {} still uses it", card.holders.begin()->first)});
    return;
  }
  const bool on = card.found.gpu.mig_mode == MigMode::Off;
  driver_.set_mig_mode(card.uuid(), on, while_alive([this, &card, on](const Result<NodeGpu>& changed) {
                         if (!changed) {
                           retry_or_give_up(card, changed.error());
                           return;
                         }
                         log::info("turned {} MIG for GPU {}", on ? "on" : "off", changed->gpu.index);
                         card.found = *changed;
                         card.unused_since.clear();
                         card.queue.front()->tries = 0;
                         tell(card);
                         work(card);
                       }));
}

void Slices::make_slice(Card& card, const std::vector<CutSlice>& existing) {
  const Slice wanted = *card.queue.front()->grants.front().slice;
  std::optional<CutSlice> spare;
  for (const CutSlice& cut : existing) {
    if (!is_in_the_way(cut.slice, wanted)) {
      continue;
    }
    const bool held = card.is_held(cut.slice);
    if (!held && cut.processes.empty()) {
      spare = spare && spare->slice == wanted ? spare : cut;
    } else if (slices_overlap(cut.slice, wanted)) {
      const std::string user =
          held ? "another replica" : fmt::format("process {}, which is not Stoker's,", cut.processes.front());
      retry_or_give_up(card, {ErrorCode::Conflict, fmt::format("{} uses {}", user, slice_name(cut.slice))});
      return;
    }
  }
  if (!spare) {
    driver_.cut(card.uuid(), wanted, while_alive([this, &card](const Result<CutSlice>& cut) {
                  cut ? succeed(card, *cut) : retry_or_give_up(card, cut.error());
                }));
  } else if (spare->slice == wanted && !spare->uuid.empty()) {
    succeed(card, spare);
  } else {
    card.unused_since.erase(spare->slice.start);
    driver_.destroy(card.uuid(), spare->slice, while_alive([this, &card](const Result<>& destroyed) {
                      destroyed ? work(card) : retry_or_give_up(card, destroyed.error());
                    }));
  }
}

void Slices::succeed(Card& card, const std::optional<CutSlice>& slice) {
  const std::shared_ptr<Request> request = card.queue.front();
  if (request->done) {
    card.holders[request->replica] = request->grants.front().slice;
  }
  if (slice) {
    card.unused_since.erase(slice->slice.start);
    request->slices.push_back(*slice);
  }
  request->grants.pop_front();
  next(card);
  go_on(request);
}

void Slices::retry_or_give_up(Card& card, const Error& error) {
  if (error.code == ErrorCode::Conflict && ++card.queue.front()->tries < limits_.tries) {
    card.retry.after(limits_.retry, [this, &card] { work(card); });
  } else {
    give_up(card, error);
  }
}

// What failed is withdrawn for a while, or the scheduler would plan the very same again.
void Slices::give_up(Card& card, const Error& error) {
  const std::shared_ptr<Request> request = card.queue.front();
  const GpuGrant& grant = request->grants.front();
  const Time until = now() + limits_.shunned;
  std::string action;
  if (card.has_mode_for(grant)) {
    action = fmt::format("cut {} of", slice_name(*grant.slice));
    card.shunned.push_back({*grant.slice, until});
  } else {
    action = fmt::format("turn {} MIG for", grant.slice ? "on" : "off");
    if (may_change_mode_ && !card.stuck) {
      card.stuck.emplace(error.message, until);
    }
  }
  const Failure failure = fail(error.code, "cannot {} GPU {}: {}", action, grant.index, error.message);
  log::warning("{}", failure.error().message);
  tell(card);
  next(card);
  answer(request, failure);
}

void Slices::review_all() {
  for (auto& [uuid, card] : cards_) {
    std::erase_if(card.shunned, [](const Shunned& place) { return place.until <= now(); });
    if (card.stuck && card.stuck->second <= now()) {
      card.stuck.reset();
    }
    tell(card);
    if (card.queue.empty()) {
      enqueue(card, nullptr);
    }
  }
  review_.after(limits_.review, [this] { review_all(); });
}

// An administrator may have changed the mode by hand.
void Slices::review(Card& card) {
  const auto listed = [this, &card](const Result<std::vector<CutSlice>>& existing) {
    existing ? destroy_unused(card, *existing) : next(card);
  };
  driver_.describe(card.uuid(), while_alive([this, &card, listed](const Result<NodeGpu>& found) {
                     if (found) {
                       card.found = *found;
                       tell(card);
                     }
                     if (found && found->gpu.mig_mode != MigMode::Off) {
                       driver_.list_slices(card.uuid(), while_alive(listed));
                     } else {
                       next(card);
                     }
                   }));
}

// One in each review, so that no start waits behind several.
void Slices::destroy_unused(Card& card, const std::vector<CutSlice>& existing) {
  std::map<int, Time> unused_since;
  std::optional<Slice> expired;
  for (const CutSlice& cut : existing) {
    if (card.is_held(cut.slice) || !cut.processes.empty()) {
      continue;
    }
    const Time since = card.unused_since.try_emplace(cut.slice.start, now()).first->second;
    unused_since[cut.slice.start] = since;
    if (now() - since >= limits_.unused) {
      expired = cut.slice;
    }
  }
  card.unused_since = std::move(unused_since);
  if (!expired || card.queue.size() > 1) {
    next(card);
    return;
  }
  driver_.destroy(card.uuid(), *expired, while_alive([this, &card](const Result<>& destroyed) {
                    log::if_failed(destroyed);
                    next(card);
                  }));
}

void Slices::tell(Card& card) {
  NodeGpu offered = card.found;
  offered.gpu.mig_mode_stuck = card.stuck ? card.stuck->first : "";
  for (MigProfile& profile : offered.gpu.mig_profiles) {
    std::vector<int> starts = profile.starts;
    std::erase_if(starts, [&](int start) {
      const Slice place{profile.name, start, profile.memory_slices};
      return !card.is_held(place) && std::ranges::count(card.shunned, place, &Shunned::slice) > 0;
    });
    // The profile itself stays, so that work waits for it and is not refused.
    if (starts.empty()) {
      profile.max_instances = 0;
    } else {
      profile.starts = std::move(starts);
    }
  }
  if (offered != card.told) {
    card.told = offered;
    on_changed_(offered);
  }
}

}  // namespace stoker
