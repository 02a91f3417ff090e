#include "core/sched/queue.h"

#include <algorithm>
#include <utility>

#include "core/sched/account.h"

namespace stoker::sched {
namespace {

constexpr std::size_t kFailuresRemembered = 16;

// Room on several nodes comes seldom, so a gang that has had to wait for it goes before other work that is up
// to this much older.
constexpr Duration kGangsHeadStart = 24h * 7;

Line::Order order_of(const Line& line) {
  const Entry& first = line.first();
  const Duration head_start = line.has_waited && first.spans_nodes ? kGangsHeadStart : Duration::zero();
  return {-level_of(first.work.rank), first.work.submitted - head_start, first.serial};
}

bool asks_at_least(const Entry& entry, const Entry& other) {
  const Work& a = entry.work;
  const Work& b = other.work;
  return entry.shape->cpu >= other.shape->cpu && entry.shape->memory >= other.shape->memory &&
         a.workers == b.workers && a.rank == b.rank && a.request.gpu == b.request.gpu && a.where == b.where &&
         entry.leader == other.leader && !a.replaces;
}

}  // namespace

Queue::Key Queue::key_of(const Entry& entry) {
  const Work& work = entry.work;
  return {entry.shape->serial,
          entry.leader ? entry.leader->serial : 0,
          work.workers,
          level_of(work.rank),
          work.rank.preemptible,
          work.time_limit,
          work.replaces ? work.name : "",
          work.kin,
          work.where};
}

void Queue::unlist(TenantId tenant, Line& line) {
  Lines& lines = tenants_.at(tenant);
  if (lines.ready.erase(&line) > 0 && lines.ready.empty()) {
    with_ready_.erase(tenant);
  }
  if (lines.blocked.erase(&line) > 0 && lines.blocked.empty()) {
    with_blocked_.erase(tenant);
  }
  std::erase(lines.without_room, &line);
}

void Queue::list(Line& line, bool ready) {
  const TenantId tenant = line.first().work.tenant;
  Lines& lines = tenants_.at(tenant);
  line.order = order_of(line);
  (ready ? lines.ready : lines.blocked).insert(&line);
  (ready ? with_ready_ : with_blocked_).insert(tenant);
}

void Queue::add(Entry& entry) {
  const auto [found, is_new] = tenants_[entry.work.tenant].all.try_emplace(key_of(entry));
  Line& line = found->second;
  entry.line = &line;
  line.entries.insert(&entry);
  if (is_new) {
    line.serial = ++serial_;
    by_serial_.emplace(line.serial, &line);
    list(line, true);
  } else if (&line.first() == &entry) {
    unlist(entry.work.tenant, line);
    list(line, true);
  }
}

void Queue::remove(Entry& entry) {
  const TenantId tenant = entry.work.tenant;
  Line& line = *std::exchange(entry.line, nullptr);
  const bool was_first = &line.first() == &entry;
  line.entries.erase(&entry);
  if (!was_first) {
    return;
  }
  unlist(tenant, line);
  line.patient_until.reset();
  if (line.entries.empty()) {
    by_serial_.erase(line.serial);
    tenants_.at(tenant).all.erase(key_of(entry));
  } else {
    list(line, true);
  }
}

std::vector<Line*> Queue::fronts() const {
  std::vector<Line*> fronts;
  fronts.reserve(with_ready_.size());
  for (const TenantId tenant : with_ready_) {
    fronts.push_back(*tenants_.at(tenant).ready.begin());
  }
  return fronts;
}

bool Queue::is_ready(Line& line) const {
  return tenants_.at(line.first().work.tenant).ready.contains(&line);
}

Line* Queue::find(std::uint64_t serial) const {
  const auto line = by_serial_.find(serial);
  return line == by_serial_.end() ? nullptr : line->second;
}

void Queue::block(Line& line, bool for_want_of_room) {
  const TenantId tenant = line.first().work.tenant;
  const bool is_news = for_want_of_room && !is_hopeless(line);
  unlist(tenant, line);
  line.has_waited = true;
  list(line, false);
  std::vector<const Line*>& without_room = tenants_.at(tenant).without_room;
  if (is_news) {
    if (without_room.size() == kFailuresRemembered) {
      without_room.erase(without_room.begin());
    }
    without_room.push_back(&line);
  }
}

void Queue::wake() {
  for (const TenantId tenant : std::exchange(with_blocked_, {})) {
    Lines& lines = tenants_.at(tenant);
    if (lines.ready.size() < lines.blocked.size()) {
      lines.ready.swap(lines.blocked);
    }
    lines.ready.merge(lines.blocked);
    lines.without_room.clear();
    with_ready_.insert(tenant);
  }
}

bool Queue::is_hopeless(const Line& line) const {
  return std::ranges::any_of(tenants_.at(line.first().work.tenant).without_room, [&](const Line* failed) {
    return asks_at_least(line.first(), failed->first());
  });
}

}  // namespace stoker::sched
