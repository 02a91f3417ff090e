#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "platform/gpu/checkpoint_helper.h"
#include "roles/keeper/process.h"

namespace stoker {

// Takes one replica's processes off their GPU and freezes them, and brings them back. Without a real GPU both
// are over when the call returns. After a failure the processes are in no state to go on.
class Parker {
 public:
  // None may destroy this object.
  struct Handlers {
    std::function<void(Bytes held)> on_parked;
    std::function<void(std::vector<Phase>)> on_resumed;
    std::function<void(const std::string& cause)> on_failed;
  };

  Parker(Sandbox& sandbox, Process& process, Handlers handlers);

  void park(const Allocation& held, Allowance awake, Bytes room);
  void resume(const Allocation& granted, Allowance awake);

  // Drops what is under way. Says whether the processes could run, once thawed, and so be asked to stop.
  bool abandon();

 private:
  using Step = Result<> (Parker::*)();

  void take(Step step);
  Result<> ask_driver(std::vector<std::string> arguments, const std::vector<pid_t>& pids, Step next);
  void hear(std::string_view word, std::string_view value);
  void allow_time_for(Bytes size);
  void fail_with(const Error& error);
  void end_phase(const char* name);

  Result<> save();
  Result<> check_fits() const;
  Result<> freeze();
  Result<> await_frozen();
  Result<> give_up_gpu();
  Result<> report_parked();

  Result<> thaw();
  Result<> check_whole() const;
  Result<> check_can_move() const;
  Result<> finish_resuming();

  Sandbox& sandbox_;
  Process& process_;
  Handlers handlers_;
  Allowance awake_;
  Allowance before_;  // what it had when it was parked
  std::string gpu_;   // that it is on, or was saved from; empty without a real one
  std::string next_gpu_;
  Bytes room_;
  Bytes free_memory_;

  std::unique_ptr<CheckpointHelper> helper_;
  Timer deadline_;
  Timer next_look_;
  Time step_began_;
  std::vector<Phase> phases_;

  Bytes size_;  // of what it has on the GPU
  bool persistent_ = false;
  bool gave_up_gpu_ = false;
  std::vector<pid_t> saved_;
  std::int64_t kills_before_ = 0;
};

}  // namespace stoker
