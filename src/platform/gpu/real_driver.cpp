#include "platform/gpu/real_driver.h"

#include <algorithm>
#include <map>

#include "platform/gpu/helper_process.h"
#include "platform/gpu/sampler.h"
#include "platform/os/clock.h"

namespace stoker {
namespace {

constexpr Duration kErrandsRemembered = 10min;  // longer than any request may take

// Runs its task once it and its copies have been called `count` times.
class Countdown {
 public:
  Countdown(std::size_t count, Task then) : state_(std::make_shared<State>(count, std::move(then))) {}

  void operator()() const {
    if (--state_->count == 0) {
      state_->then();
    }
  }

 private:
  struct State {
    std::size_t count;
    Task then;
  };
  std::shared_ptr<State> state_;
};

class RealDriver : public GpuDriver {
 public:
  RealDriver(EventLoop& loop, const GpuInventory& inventory,
             const std::function<void(const XidEvent&)>& on_xid)
      : loop_(loop),
        places_(inventory.places),
        reaper_(loop, places_.limits.exit),
        sampler_(loop, places_.limits, std::bind_front(&RealDriver::is_errand, this)) {
    for (const NodeGpu& found : inventory.gpus) {
      Card& card = cards_[found.gpu.uuid];
      card.found = found;
      card.helper.emplace(loop, reaper_, places_, found.gpu.index, found.gpu.uuid, on_xid);
      sampler_.add(found.gpu.uuid, *card.helper);
    }
  }

  void sample(Done<std::vector<GpuSample>> done) override { sampler_.sample(std::move(done)); }

  std::unique_ptr<Errand> diagnose(const std::string& device, Done<> done) override {
    return run_errand(device, helper::Diagnose{},
                      [done = std::move(done)](const Result<helper::Reply>& reply) mutable {
                        done(reply ? Result<>() : Failure(reply.error()));
                      });
  }

  std::unique_ptr<Errand> scrub(const std::string& device, Done<Bytes> done) override {
    return run_errand(
        device, helper::Scrub{}, [done = std::move(done)](const Result<helper::Reply>& reply) mutable {
          done(reply ? Result<Bytes>(std::get<helper::Scrubbed>(*reply).memory) : Failure(reply.error()));
        });
  }

  void list_slices(const std::string& gpu, Done<std::vector<CutSlice>> done) override {
    ask(gpu, helper::List{}, std::move(done), [this, asked = now()](Card& card, helper::Listed listed) {
      card.slices.clear();
      for (CutSlice& cut : listed.slices) {
        card.slices[cut.uuid] = cut.slice;
        std::erase_if(cut.processes, [&](pid_t pid) { return is_errand(pid, asked); });
      }
      card.slices.erase("");
      return listed.slices;
    });
  }

  void cut(const std::string& gpu, const Slice& slice, Done<CutSlice> done) override {
    ask(gpu, helper::Cut{slice}, std::move(done), [](Card& card, const helper::Listed& listed) {
      const CutSlice& cut = listed.slices.front();
      card.slices[cut.uuid] = cut.slice;
      return cut;
    });
  }

  void destroy(const std::string& gpu, const Slice& slice, Done<> done) override {
    if (const auto card = cards_.find(gpu); card != cards_.end()) {
      std::erase_if(card->second.slices, [&](const auto& entry) { return entry.second == slice; });
    }
    cancel_errands(gpu, slice, [this, gpu, slice, done = std::move(done)]() mutable {
      ask(gpu, helper::Destroy{slice}, std::move(done), [](Card&, helper::Done) { return Result<>(); });
    });
  }

  void set_mig_mode(const std::string& gpu, bool on, Done<NodeGpu> done) override {
    if (!cards_.contains(gpu)) {
      describe(gpu, std::move(done));
      return;
    }
    mode_changes_.push_back({gpu, on, std::move(done)});
    if (mode_changes_.size() == 1) {
      begin_mode_change();
    }
  }

  void describe(const std::string& gpu, Done<NodeGpu> done) override {
    ask(gpu, helper::Describe{}, std::move(done), [](Card& card, const helper::Described& described) {
      const NodeGpu& news = described.gpus.front();
      card.found.device = news.device;
      card.found.gpu.mig_mode = news.gpu.mig_mode;
      if (!news.gpu.mig_profiles.empty()) {
        card.found.gpu.mig_profiles = news.gpu.mig_profiles;
      }
      return card.found;
    });
  }

  Result<> inject(const InjectGpuFault& fault) override {
    return fail(ErrorCode::InvalidInput,
                "{} is a real GPU, and faults can be injected only into those of --simulate-gpus",
                fault.uuid);
  }

 private:
  struct Card {
    NodeGpu found;
    std::optional<Helper> helper;
    std::map<std::string, Slice> slices;  // by UUID
  };

  struct RunningErrand {
    std::string gpu;
    std::optional<Slice> slice;
    std::optional<Helper> helper;
    Done<helper::Reply> done;
    bool ending = false;
    std::vector<Task> when_gone;
  };

  struct ModeChange {
    std::string gpu;
    bool on = false;
    Done<NodeGpu> done;
  };

  class ErrandHandle : public Errand {
   public:
    ErrandHandle(RealDriver& driver, std::int64_t id) : driver_(driver), alive_(driver.alive_), id_(id) {}
    ~ErrandHandle() override {
      if (!alive_.expired()) {
        driver_.cancel_errand(id_);
      }
    }
    ErrandHandle(const ErrandHandle&) = delete;
    ErrandHandle& operator=(const ErrandHandle&) = delete;

   private:
    RealDriver& driver_;
    std::weak_ptr<bool> alive_;
    std::int64_t id_;
  };

  template <typename T>
  void refuse(Done<T> done, Failure failure) {
    loop_.post(
        [alive = std::weak_ptr(alive_), done = std::move(done), failure = std::move(failure)]() mutable {
          if (!alive.expired()) {
            done(failure);
          }
        });
  }

  // `take` turns the helper's answer into the caller's.
  template <typename Request, typename T, typename Take>
  void ask(const std::string& gpu, Request request, Done<T> done, Take take) {
    const auto found = cards_.find(gpu);
    if (found == cards_.end()) {
      refuse(std::move(done), fail(ErrorCode::NotFound, "the node has no GPU {}", gpu));
      return;
    }
    Card& card = found->second;
    card.helper->ask(
        std::move(request), places_.limits.call, [&card, done = std::move(done), take](auto answer) mutable {
          done(answer ? Result<T>(take(card, *std::move(answer))) : Result<T>(Failure(answer.error())));
        });
  }

  Result<const Card*> card_for_errand(const std::string& device) const {
    for (const auto& [uuid, card] : cards_) {
      if (uuid != device && !card.slices.contains(device)) {
        continue;
      }
      if (std::ranges::count(mode_changes_, uuid, &ModeChange::gpu) > 0) {
        return fail(ErrorCode::Unavailable, "its MIG mode is changing");
      }
      // CUDA would take its UUID to mean its first slice, whoever has that.
      if (uuid == device && card.found.gpu.mig_mode == MigMode::On) {
        return fail(ErrorCode::Unavailable, "it is in MIG mode, in which only its slices can be used");
      }
      return &card;
    }
    return fail(ErrorCode::NotFound, "the node has no GPU or slice {}", device);
  }

  template <typename Request>
  std::unique_ptr<Errand> run_errand(const std::string& device, Request request, Done<helper::Reply> done) {
    const Result<const Card*> found = card_for_errand(device);
    if (!found) {
      refuse(std::move(done), Failure(found.error()));
      return std::make_unique<Errand>();
    }
    const Card& card = **found;
    const std::int64_t id = ++last_errand_;
    RunningErrand& errand = errands_[id];
    errand.gpu = card.found.gpu.uuid;
    if (card.slices.contains(device)) {
      errand.slice = card.slices.at(device);
    }
    errand.done = std::move(done);
    errand.helper.emplace(loop_, reaper_, places_, card.found.gpu.index, device);
    errand.helper->ask(request, places_.limits.errand, [this, id](const auto& answer) {
      end_errand(id, answer ? Result<helper::Reply>(*answer) : Failure(answer.error()));
    });
    return std::make_unique<ErrandHandle>(*this, id);
  }

  void cancel_errand(std::int64_t id) { end_errand(id, fail(ErrorCode::Unavailable, "it was cancelled")); }

  // Its memory is free only once its process is gone, so the result waits for that.
  void end_errand(std::int64_t id, Result<helper::Reply> result) {
    const auto found = errands_.find(id);
    if (found == errands_.end() || std::exchange(found->second.ending, true)) {
      return;
    }
    Helper& helper = *found->second.helper;
    const pid_t pid = helper.last_pid();
    std::erase_if(past_errands_, [](const auto& entry) { return entry.second < now() - kErrandsRemembered; });
    past_errands_[pid] = Time::max();
    helper.end([this, id, pid, result = std::move(result)](bool is_gone) {
      auto ended = errands_.extract(id);
      if (is_gone) {
        past_errands_[pid] = now();
      }
      const std::weak_ptr alive = alive_;
      ended.mapped().done(is_gone
                              ? result
                              : fail(ErrorCode::Internal,
                                     "its process is stuck in the NVIDIA driver, and may still hold memory"));
      for (Task& task : ended.mapped().when_gone) {
        if (!alive.expired()) {
          task();
        }
      }
    });
  }

  // Those on the slice, or without one, on any part of the GPU.
  void cancel_errands(const std::string& gpu, const std::optional<Slice>& slice, Task then) {
    std::vector<std::int64_t> ids;
    for (const auto& [id, errand] : errands_) {
      if (errand.gpu == gpu && (!slice || errand.slice == slice)) {
        ids.push_back(id);
      }
    }
    const Countdown gone(ids.size() + 1, std::move(then));
    for (const std::int64_t id : ids) {
      errands_.at(id).when_gone.emplace_back(gone);
      cancel_errand(id);
    }
    gone();
  }

  bool is_errand(pid_t pid, Time since) const {
    const auto past = past_errands_.find(pid);
    return (past != past_errands_.end() && past->second >= since) ||
           std::ranges::any_of(errands_,
                               [&](const auto& entry) { return entry.second.helper->last_pid() == pid; });
  }

  // NVML opens every GPU, and the mode changes only while nobody has this one open. So every helper goes
  // first.
  void begin_mode_change() {
    const Countdown closed(cards_.size() + 1, [this] { change_mode(); });
    for (auto& [uuid, card] : cards_) {
      card.helper->rest(closed);
    }
    cancel_errands(mode_changes_.front().gpu, std::nullopt, closed);
  }

  void change_mode() {
    const ModeChange& change = mode_changes_.front();
    Card& card = cards_.at(change.gpu);
    changer_.emplace(loop_, reaper_, places_, card.found.gpu.index, change.gpu);
    changer_->ask(
        helper::SetMigMode{change.on}, places_.limits.mode_change, [this](Result<helper::Done> result) {
          changer_->end([this, result = std::move(result)](bool /*is_gone*/) { finish_mode_change(result); });
        });
  }

  void finish_mode_change(const Result<helper::Done>& result) {
    const ModeChange& change = mode_changes_.front();
    Card& changed = cards_.at(change.gpu);
    for (auto& [uuid, card] : cards_) {
      card.helper->wake();
    }
    if (result) {
      changed.slices.clear();
    } else if (result.error().code == ErrorCode::Timeout) {
      // The helper was killed before it could take back what it had asked for.
      changed.helper->ask(helper::SetMigMode{!change.on}, places_.limits.mode_change,
                          [](const auto& /*undone*/) {});
    }
    describe(change.gpu, [this, result](Result<NodeGpu> found) {
      ModeChange ended = std::move(mode_changes_.front());
      mode_changes_.pop_front();
      if (!result) {
        found = Failure(result.error());
      } else if (found && (found->gpu.mig_mode == MigMode::On) != ended.on) {
        found = fail(ErrorCode::Unavailable, "the driver accepted the change, but kept the old mode");
      }
      if (!mode_changes_.empty()) {
        begin_mode_change();
      }
      ended.done(std::move(found));
    });
  }

  EventLoop& loop_;
  DriverPlaces places_;
  HelperReaper reaper_;  // before all that have helpers
  std::map<std::string, Card> cards_;
  Sampler sampler_;
  std::map<std::int64_t, RunningErrand> errands_;
  std::int64_t last_errand_ = 0;
  std::map<pid_t, Time> past_errands_;   // and when each was gone
  std::deque<ModeChange> mode_changes_;  // the first is under way
  std::optional<Helper> changer_;
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();
};

}  // namespace

std::unique_ptr<GpuDriver> open_real_driver(EventLoop& loop, const GpuInventory& inventory,
                                            const std::function<void(const XidEvent&)>& on_xid) {
  return std::make_unique<RealDriver>(loop, inventory, on_xid);
}

}  // namespace stoker
