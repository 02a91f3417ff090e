#pragma once

#include <map>
#include <string>
#include <vector>

#include "core/sched/books.h"

namespace stoker::sched {

// The part of a cost that follows from which node it is: the data that is there, and what it is near.
class Affinity {
 public:
  Affinity(const Books& books, const Work& work);

  void add_to(Cost& cost, NodeNumber node) const;

  // The few nodes that it changes, or none if it may change many.
  std::optional<std::vector<NodeNumber>> favourites() const;

 private:
  struct Label {
    std::string key;
    std::string value;
    double worth = 0;

    auto operator<=>(const Label&) const = default;
  };

  void add_neighbour(const Work& work, const std::string& name);

  const Books& books_;
  std::vector<const std::map<NodeNumber, Duration>*> data_;
  std::map<NodeNumber, double> neighbours_;
  std::vector<Label> labels_;
};

}  // namespace stoker::sched
