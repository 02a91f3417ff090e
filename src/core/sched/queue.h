#pragma once

#include <map>
#include <optional>
#include <set>
#include <tuple>

#include "core/sched/run.h"

namespace stoker::sched {

// Waiting work of one tenant that is alike in all that decides whether it can start. Only the first is ever
// tried, so a long line costs no more than a short one.
struct Line {
  struct ByAge {
    bool operator()(const Entry* a, const Entry* b) const {
      return std::pair(a->work.submitted, a->serial) < std::pair(b->work.submitted, b->serial);
    }
  };

  // Among its tenant's lines. Lower goes first.
  struct Order {
    std::int64_t minus_level = 0;
    Time since;
    std::uint64_t serial = 0;

    auto operator<=>(const Order&) const = default;
  };

  Entry& first() const { return **entries.begin(); }

  std::uint64_t serial = 0;
  std::set<Entry*, ByAge> entries;
  Order order;
  bool has_waited = false;
  Time moved;                         // when it last started work
  std::optional<Time> patient_until;  // while its first waits for a cheaper victim to be old enough
  bool kept_back = false;             // it last failed only because of a reservation
  std::optional<Time> kept_until;     // when that is due, if known

  // Kept until the version of the books or of the nodes changes.
  std::pair<std::uint64_t, std::string> reason;
  std::pair<std::uint64_t, bool> fits_empty_cluster;
};

// Each tenant's lines: those that are worth trying, and those that have failed since anything last came free.
class Queue {
 public:
  void add(Entry& entry);
  void remove(Entry& entry);

  // The first ready line of each tenant that has one.
  std::vector<Line*> fronts() const;
  bool is_ready(Line& line) const;
  bool has_blocked() const { return !with_blocked_.empty(); }
  Line* find(std::uint64_t serial) const;

  void block(Line& line, bool for_want_of_room);
  void wake();

  // Whether work that asks for no more CPU and memory, and is otherwise the same, has found no room.
  bool is_hopeless(const Line& line) const;

 private:
  struct ByOrder {
    bool operator()(const Line* a, const Line* b) const { return a->order < b->order; }
  };
  using Key = std::tuple<std::uint64_t, std::uint64_t, int, std::int64_t, bool, std::optional<Duration>,
                         std::string, WorkId, Whereabouts>;

  struct Lines {
    std::map<Key, Line> all;
    std::set<Line*, ByOrder> ready;
    std::set<Line*, ByOrder> blocked;
    std::vector<const Line*> without_room;  // a few of the blocked
  };

  static Key key_of(const Entry& entry);
  void unlist(TenantId tenant, Line& line);
  void list(Line& line, bool ready);

  std::map<TenantId, Lines> tenants_;
  std::set<TenantId> with_ready_;
  std::set<TenantId> with_blocked_;
  std::map<std::uint64_t, Line*> by_serial_;
  std::uint64_t serial_ = 0;
};

}  // namespace stoker::sched
