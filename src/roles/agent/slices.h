#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/model/resources.h"
#include "core/model/sandbox.h"
#include "platform/gpu/driver.h"

namespace stoker {

struct SliceLimits {
  Duration review = 30s;    // between looks at each GPU's mode and slices
  Duration unused = 10min;  // until a slice that nobody holds is destroyed
  Duration shunned = 5min;  // for which a place or a mode that failed is not offered to the scheduler
  Duration retry = 500ms;   // the driver may list a process for a moment after it has ended
  int tries = 4;
};

// Makes the scheduler's plan true of MIG: each GPU's mode, and its slices. It stores nothing: the driver
// knows what is cut, and the keepers know who holds it.
class Slices {
 public:
  using Done = GpuDriver::Done<std::vector<CutSlice>>;

  // `on_changed` gets a GPU whose mode, profiles, device or `mig_mode_stuck` is no longer as it was. It runs
  // before the `done` that caused it.
  Slices(EventLoop& loop, GpuDriver& driver, const GpuInventory& inventory,
         std::function<void(const NodeGpu&)> on_changed, SliceLimits limits = {});

  // Shows a GPU sandbox the folder in which the capabilities of slices appear.
  static void equip(const GpuInventory& inventory, SandboxConfig& config);

  void allow_mode_changes(bool allowed) { may_change_mode_ = allowed; }

  // For a replica that an earlier agent started.
  void hold(ReplicaId replica, const Allocation& allocation);

  // Puts each GPU in the mode that its grant needs, and answers with the slices among the grants. `done` runs
  // later, on the loop, unless the replica is released first. After a failure the replica holds nothing.
  void prepare(ReplicaId replica, const Allocation& allocation, Done done);

  // Once it has ended or is parked. May be repeated.
  void release(ReplicaId replica);

 private:
  struct Request {
    ReplicaId replica;
    std::deque<GpuGrant> grants;  // still to make true
    std::vector<CutSlice> slices;
    Done done;  // empty once it is released
    int tries = 0;
  };

  struct Shunned {
    Slice slice;
    Time until;
  };

  struct Card {
    explicit Card(EventLoop& loop, const NodeGpu& gpu) : found(gpu), told(gpu), retry(loop) {}

    NodeGpu found;                                      // as the driver has it
    NodeGpu told;                                       // as the scheduler should see it
    std::optional<std::pair<std::string, Time>> stuck;  // why, and until when
    std::vector<Shunned> shunned;
    std::map<ReplicaId, std::optional<Slice>> holders;
    std::map<int, Time> unused_since;            // by a slice's start
    std::deque<std::shared_ptr<Request>> queue;  // the first is under way; null stands for a review
    Timer retry;

    const std::string& uuid() const { return found.gpu.uuid; }
    bool is_held(const Slice& slice) const;
    bool has_mode_for(const GpuGrant& grant) const;
  };

  template <typename Step>
  auto while_alive(Step step);

  void go_on(const std::shared_ptr<Request>& request);
  void answer(const std::shared_ptr<Request>& request, Result<std::vector<CutSlice>> result);
  void enqueue(Card& card, std::shared_ptr<Request> request);
  void work(Card& card);
  void next(Card& card);
  void change_mode(Card& card);
  void make_slice(Card& card, const std::vector<CutSlice>& existing);
  void succeed(Card& card, const std::optional<CutSlice>& slice);
  void retry_or_give_up(Card& card, const Error& error);
  void give_up(Card& card, const Error& error);
  void review_all();
  void review(Card& card);
  void destroy_unused(Card& card, const std::vector<CutSlice>& existing);
  void tell(Card& card);

  EventLoop& loop_;
  GpuDriver& driver_;
  std::function<void(const NodeGpu&)> on_changed_;
  SliceLimits limits_;
  bool may_change_mode_ = false;
  std::map<std::string, Card> cards_;
  std::map<ReplicaId, std::shared_ptr<Request>> requests_;
  Timer review_;
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();
};

}  // namespace stoker
