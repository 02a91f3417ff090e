#include "core/sched/node_index.h"

#include <algorithm>

namespace stoker::sched {
namespace {

constexpr std::size_t kMaxRankings = 1024;

}  // namespace

void NodeIndex::catch_up() {
  group_of_.resize(cluster_.sites().size());
  for (const NodeNumber node : cluster_.take_changes()) {
    const Site& site = cluster_.site(node);
    std::optional<Groups::iterator>& group = group_of_[node];
    if (group && site.schedulable && (*group)->first.first == site.kind &&
        (*group)->first.second == site.used) {
      continue;
    }
    if (group) {
      Members& members = (*group)->second;
      members.nodes.erase(node);
      if (members.nodes.empty()) {
        by_serial_.erase(members.serial);
        groups_.erase(*group);
      }
      group.reset();
    }
    if (site.schedulable) {
      group = groups_.try_emplace({site.kind, site.used}).first;
      Members& members = (*group)->second;
      if (members.nodes.empty()) {
        members.serial = ++serial_;
        by_serial_.emplace_hint(by_serial_.end(), serial_, &members.nodes);
      }
      members.nodes.insert(node);
    }
  }
}

void NodeIndex::rank_new_groups(Ranking& ranking, const Seeker& seeker, const Whereabouts& where) const {
  if (ranking.heap.size() > 2 * by_serial_.size()) {
    std::erase_if(ranking.heap, [&](const auto& ranked) { return !by_serial_.contains(ranked.second); });
    std::ranges::make_heap(ranking.heap, std::greater());
  }
  for (auto group = by_serial_.upper_bound(ranking.seen); group != by_serial_.end(); ++group) {
    const Space space = cluster_.space(*group->second->begin());
    if ((where.pool && where.pool != space.kind.pool) || (where.rdma && !space.kind.rdma)) {
      continue;
    }
    if (const std::optional<Offer> offer = costs_.best_offer(space, seeker)) {
      ranking.heap.emplace_back(score_of(space, offer->cost), group->first);
      std::ranges::push_heap(ranking.heap, std::greater());
    }
  }
  ranking.seen = serial_;
}

std::optional<NodeNumber> NodeIndex::cheapest(const Seeker& seeker, const Whereabouts& where) {
  catch_up();
  if (rankings_.size() >= kMaxRankings) {
    rankings_.clear();
  }
  // Only a share cares whose it is.
  const TenantId tenant = seeker.shape->request.gpu.is_share() ? seeker.tenant : TenantId{};
  Ranking& ranking = rankings_[{seeker.shape->serial, tenant, seeker.barred, where.pool, where.rdma}];
  rank_new_groups(ranking, seeker, where);
  while (!ranking.heap.empty()) {
    if (const auto group = by_serial_.find(ranking.heap.front().second); group != by_serial_.end()) {
      return *group->second->begin();
    }
    std::ranges::pop_heap(ranking.heap, std::greater());
    ranking.heap.pop_back();
  }
  return std::nullopt;
}

std::vector<const NodeIndex::Group*> NodeIndex::groups() {
  catch_up();
  std::vector<const Group*> all;
  all.reserve(by_serial_.size());
  for (const auto& [serial, group] : by_serial_) {
    all.push_back(group);
  }
  return all;
}

}  // namespace stoker::sched
