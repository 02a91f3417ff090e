#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/sched/allowance.h"
#include "core/sched/cluster.h"

// How many of a gang's workers a set of nodes could take. It is a sum over nodes, so it tells whether a gang
// fits without placing it.
namespace stoker::sched {

struct Seats {
  int followers = 0;
  std::optional<int> beside_leader;  // how many of them fit with the leader, if it fits

  // Grows with either.
  int size() const { return followers + (beside_leader ? *beside_leader + 1 : 0); }
};

// The workers of one work, which may be just one.
class Gang {
 public:
  Gang(const Entry& entry, const Allowance& allowance);

  void keep_to(GpuKind kind);

  Seats seats(const Space& space) const;

  // The ways to seat the leader that differ in what they leave for the others.
  std::vector<Claim> leader_claims(const Space& space) const;

  Seeker follower;
  std::optional<Seeker> leader;
  int followers = 0;
};

class Headcount {
 public:
  explicit Headcount(const Gang& gang) : gang_(gang) {}

  void add(const Seats& seats, int nodes = 1);  // a negative number takes them out again
  std::int64_t followers() const { return followers_; }
  bool is_enough() const;

 private:
  const Gang& gang_;
  std::int64_t followers_ = 0;
  std::map<int, int> displaced_by_leader_;  // to how many nodes that goes for
};

// Which nodes may hold one gang together: those with the same value of the label that it requires.
std::string_view required_domain(const Site& site, const Whereabouts& where);

struct Vacancy {
  bool fits = false;
  std::int64_t workers = 0;  // in the domain that takes the most
  std::string domain;
  MilliGpu free_gpus;  // there, of the kinds that it could use
};

// On the schedulable nodes, as they are or as if they were empty.
enum class Imagine : std::uint8_t { AsItIs, Empty };
Vacancy vacancy(const Cluster& cluster, const Entry& entry, Imagine imagine);

}  // namespace stoker::sched
