#include "core/sched/affinity.h"

#include <algorithm>

#include "base/text.h"

namespace stoker::sched {
namespace {

// In thousandths of a stranded GPU. What a user asked to be near outweighs all but a very long download.
constexpr double kSecondSaved = 250;
constexpr double kMostSaved = 5000;
constexpr double kNear = 4000;

constexpr std::size_t kMostFavourites = 32;

}  // namespace

Affinity::Affinity(const Books& books, const Work& work) : books_(books) {
  for (const std::string& key : work.data) {
    if (const auto holders = books.data.find(key); holders != books.data.end()) {
      data_.push_back(&holders->second);
    }
  }
  for (const std::string& wanted : work.where.near) {
    if (wanted.contains('=')) {
      const auto [key, value] = cut(wanted, '=');
      labels_.push_back({std::string(key), std::string(value), kNear});
    } else {
      add_neighbour(work, wanted);
    }
  }
}

void Affinity::add_neighbour(const Work& work, const std::string& name) {
  std::set<NodeNumber> nodes;
  for (const Run* run : books_.accounts.at(work.tenant).runs()) {
    for (std::size_t rank = 0; run->entry->work.name == name && rank < run->layout.claims.size(); ++rank) {
      nodes.insert(run->layout.claims[rank].node);
    }
  }
  // Its node is best, then its rack, and so on outwards.
  std::set<Label> domains;
  for (const NodeNumber node : nodes) {
    neighbours_[node] += kNear;
    double worth = kNear;
    for (const std::string& key : books_.settings.topology_labels) {
      worth /= 2;
      if (const std::string* value = books_.cluster.site(node).label(key)) {
        domains.insert({key, *value, worth});
      }
    }
  }
  labels_.insert(labels_.end(), domains.begin(), domains.end());
}

void Affinity::add_to(Cost& cost, NodeNumber node) const {
  std::chrono::duration<double> saved{};
  for (const auto* holders : data_) {
    if (const auto held = holders->find(node); held != holders->end()) {
      saved += held->second;
    }
  }
  cost.start = -std::min(saved.count() * kSecondSaved, kMostSaved);
  const auto neighbour = neighbours_.find(node);
  cost.near = neighbour == neighbours_.end() ? 0 : -neighbour->second;
  for (const Label& label : labels_) {
    const std::string* value = books_.cluster.site(node).label(label.key);
    cost.near -= value != nullptr && *value == label.value ? label.worth : 0;
  }
}

std::optional<std::vector<NodeNumber>> Affinity::favourites() const {
  std::size_t count = neighbours_.size();
  for (const auto* holders : data_) {
    count += holders->size();
  }
  if (!labels_.empty() || count > kMostFavourites) {
    return std::nullopt;
  }
  std::vector<NodeNumber> nodes;
  nodes.reserve(count);
  for (const auto& [node, worth] : neighbours_) {
    nodes.push_back(node);
  }
  for (const auto* holders : data_) {
    for (const auto& [node, saved] : *holders) {
      nodes.push_back(node);
    }
  }
  return nodes;
}

}  // namespace stoker::sched
