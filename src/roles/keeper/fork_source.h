#pragma once

#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <optional>

#include "protocol/keeper_messages.h"
#include "roles/keeper/process.h"

namespace stoker {

// A Python revision's template, and the spare child that it keeps forked and placed, so that a start waits
// for neither. It learns what to import from the first replica, and steps down from a snapshot to imports to
// no forking at all when a fork would be unsafe.
//
// A GPU endpoint's template imports with a replica's GPUs, or libraries would settle on the CPU. That replica
// must keep its allocation while `borrows_from` is true.
class ForkSource {
 public:
  struct Outcome {
    std::unique_ptr<Process> child;  // to hand over; none if the replica must start on its own, or has failed
    std::optional<ProcessEnd> failure;
    Tier tier = Tier::Fresh;
    bool inherits_state = false;  // the child is more than a fresh interpreter
  };

  struct Request {
    ReplicaId replica;
    Allowance allowance;
    std::function<void(Outcome)> done;  // may run before `request` returns
  };

  ForkSource(Sandbox& sandbox, std::function<void()> on_change);

  void request(Request request);
  void cancel(ReplicaId replica);

  // What became of a replica.
  void learned(ReplicaId replica, const Allowance& allowance);
  void fall_behind() { behind_ = true; }  // it learned, but has no GPU to lend
  void replica_ready(bool forked);
  void only_fresh_worked(const std::string& fork_failure);

  void want_spare();
  void catch_up(ReplicaId lender, const Allowance& allowance);

  bool borrows_from(ReplicaId replica) const;
  void give_back(ReplicaId replica);  // at once, by ending the template

  Template status() const;
  const std::string& limitation() const { return verdict_.reason; }  // why it holds less than it might

 private:
  struct Loan {
    ReplicaId replica;
    Allowance allowance;
  };

  struct Waiter {
    Request request;
    Tier tier;
  };

  bool has_its_imports() const;
  void advance();
  void start_template(const Loan& loan);
  void prepare(const Loan& loan);
  void receive(const runner::FromRunner& message);
  void prepared(int modules);
  void template_gone(const ProcessEnd& end);
  bool has_failed_too_often();  // counts this failure
  void step_down(const std::string& reason);
  void end_template();
  std::unique_ptr<Process> fork_spare();
  void discard_spare();

  Sandbox& sandbox_;
  std::function<void()> on_change_;
  ForkVerdict verdict_;
  std::string loss_;  // why the last template ended, if nobody meant it to
  int fork_failures_ = 0;
  bool snapshot_retried_ = false;

  std::unique_ptr<Process> template_;
  bool ending_on_purpose_ = false;
  int preparations_ = 0;  // that this template has finished
  int modules_ = 0;
  Duration time_preparing_{};
  Allowance allowance_;  // without GPUs

  std::optional<Loan> preparing_;
  std::optional<Loan> to_prepare_;
  bool behind_ = false;  // the record has grown, and nobody will say so again
  Time preparing_since_;
  Timer prepare_deadline_;

  std::unique_ptr<Process> spare_;
  bool spare_stands_by_ = false;
  bool spare_wanted_ = false;
  Timer spare_delay_;
  std::list<std::unique_ptr<Process>> discarded_;

  std::deque<Waiter> waiters_;
};

}  // namespace stoker
