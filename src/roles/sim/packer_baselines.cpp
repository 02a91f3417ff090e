#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>

#include "roles/sim/packer.h"

namespace stoker::sim {
namespace {

// The published scores are whole numbers up to this. The rounding makes many ties, and changes the result.
constexpr double kTopScore = 100;

class BestFit final : public Packer {
 public:
  explicit BestFit(std::span<const trace::Node> nodes) : rooms_(nodes.begin(), nodes.end()) {
    for (const Room& room : rooms_) {
      most_cpu_ = std::max(most_cpu_, static_cast<double>(room.cpu.value));
      most_gpu_ = std::max(most_gpu_, static_cast<double>(room.gpu_total.value));
    }
  }

  std::optional<Spot> place(const trace::Pod& pod) override {
    std::optional<Spot> best;
    int best_score = -1;
    for (std::size_t node = 0; node < rooms_.size(); ++node) {
      const int own = score(rooms_[node], pod);
      if (own > best_score && rooms_[node].fits(pod)) {
        best_score = own;
        best = Spot{node};
      }
    }
    if (best) {
      best->gpus = rooms_[best->node].fullest_gpus_for(pod);
      rooms_[best->node].take(pod, best->gpus);
    }
    return best;
  }

 private:
  int score(const Room& room, const trace::Pod& pod) const {
    const double cpu_left = static_cast<double>((room.cpu - pod.cpu).value) / most_cpu_;
    const double gpu_left = static_cast<double>((room.gpu_total - pod.demand()).value) / most_gpu_;
    return static_cast<int>(std::min(1.0, 1 - (cpu_left + gpu_left) / 2) * kTopScore);
  }

  std::vector<Room> rooms_;
  double most_cpu_ = 1;
  double most_gpu_ = 1;
};

constexpr double kTypicalPart = 0.95;
constexpr std::size_t kMaxRememberedShapes = 256;

// FGD does not look at memory.
struct ByShape {
  bool operator()(const trace::Pod* a, const trace::Pod* b) const {
    return std::tie(a->cpu, a->gpus, a->each, a->models) < std::tie(b->cpu, b->gpus, b->each, b->models);
  }
};

struct Shape {
  const trace::Pod* pod = nullptr;
  double frequency = 0;
};

std::vector<Shape> typical_shapes(std::span<const trace::Pod> pods) {
  std::map<const trace::Pod*, double, ByShape> counts;
  for (const trace::Pod& pod : pods) {
    ++counts[&pod];
  }
  std::multimap<double, const trace::Pod*, std::greater<>> by_count;
  for (const auto& [pod, count] : counts) {
    by_count.emplace(count, pod);
  }
  std::vector<Shape> shapes;
  double covered = 0;
  for (auto next = by_count.begin(); covered < kTypicalPart * static_cast<double>(pods.size()); ++next) {
    shapes.push_back({next->second, next->first});
    covered += next->first;
  }
  for (Shape& shape : shapes) {
    shape.frequency /= covered;
  }
  return shapes;
}

MilliGpu unusable_by(const Room& room, const trace::Pod& pod) {
  if (pod.gpus == 0 || room.cpu < pod.cpu || !room.has_model_for(pod)) {
    return room.gpu_total;
  }
  int usable = 0;
  MilliGpu too_small;
  for (const MilliGpu free : room.gpus) {
    if (free >= pod.each) {
      ++usable;
    } else {
      too_small += free;
    }
  }
  return usable >= pod.gpus ? too_small : room.gpu_total;
}

// Fragmentation gradient descent.
class Fgd final : public Packer {
 public:
  Fgd(std::span<const trace::Node> nodes, std::span<const trace::Pod> pods)
      : rooms_(nodes.begin(), nodes.end()), versions_(nodes.size(), 1), shapes_(typical_shapes(pods)) {
    for (const Shape& shape : std::span(shapes_).first(std::min(shapes_.size(), kMaxRememberedShapes))) {
      remembered_[shape.pod].resize(rooms_.size());
    }
  }

  std::optional<Spot> place(const trace::Pod& pod) override {
    const auto known = remembered_.find(&pod);
    std::vector<Choice> fresh(known == remembered_.end() ? rooms_.size() : 0);
    std::vector<Choice>& choices = known == remembered_.end() ? fresh : known->second;
    std::optional<std::size_t> best;
    for (std::size_t node = 0; node < rooms_.size(); ++node) {
      if (!rooms_[node].fits(pod)) {
        continue;
      }
      if (choices[node].version != versions_[node]) {
        choices[node] = choose(rooms_[node], pod);
        choices[node].version = versions_[node];
      }
      if (!best || choices[node].score > choices[*best].score) {
        best = node;
      }
    }
    if (!best) {
      return std::nullopt;
    }
    rooms_[*best].take(pod, choices[*best].gpus);
    ++versions_[*best];
    return Spot{*best, choices[*best].gpus};
  }

 private:
  struct Choice {
    int score = -1;
    std::vector<int> gpus;
    int version = 0;  // of the node when this was worked out
  };

  double fragmentation(const Room& room) const {
    double sum = 0;
    for (const Shape& shape : shapes_) {
      sum += shape.frequency * static_cast<double>(unusable_by(room, *shape.pod).value);
    }
    return sum;
  }

  Choice choose(const Room& room, const trace::Pod& pod) const {
    const double before = fragmentation(room);
    Choice best;
    const auto consider = [&](std::vector<int> gpus) {
      Room after = room;
      after.take(pod, gpus);
      const double decrease = (before - fragmentation(after)) / static_cast<double>(kWholeGpu.value);
      const int score = static_cast<int>(kTopScore / (1 + std::exp(-decrease)));
      if (score > best.score) {
        best = {score, std::move(gpus)};
      }
    };
    if (pod.gpus != 1) {
      consider(room.fullest_gpus_for(pod));
      return best;
    }
    for (auto gpu = room.gpus.begin(); gpu != room.gpus.end(); ++gpu) {
      if (*gpu >= pod.each && std::ranges::find(room.gpus, *gpu) == gpu) {
        consider({static_cast<int>(gpu - room.gpus.begin())});
      }
    }
    return best;
  }

  std::vector<Room> rooms_;
  std::vector<int> versions_;
  std::vector<Shape> shapes_;
  std::map<const trace::Pod*, std::vector<Choice>, ByShape> remembered_;
};

}  // namespace

std::unique_ptr<Packer> make_best_fit_packer(std::span<const trace::Node> nodes) {
  return std::make_unique<BestFit>(nodes);
}

std::unique_ptr<Packer> make_fgd_packer(std::span<const trace::Node> nodes,
                                        std::span<const trace::Pod> pods) {
  return std::make_unique<Fgd>(nodes, pods);
}

}  // namespace stoker::sim
