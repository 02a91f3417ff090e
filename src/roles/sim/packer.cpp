#include "roles/sim/packer.h"

#include <algorithm>
#include <numeric>

namespace stoker::sim {

Room::Room(const trace::Node& whole)
    : node(&whole),
      cpu(whole.cpu),
      memory(whole.memory),
      gpu_total(kWholeGpu * whole.gpus),
      gpus(static_cast<std::size_t>(whole.gpus), kWholeGpu) {}

bool Room::has_model_for(const trace::Pod& pod) const {
  return pod.models.empty() || std::ranges::binary_search(pod.models, node->model);
}

bool Room::fits(const trace::Pod& pod) const {
  return cpu >= pod.cpu && memory >= pod.memory && gpu_total >= pod.demand() && has_model_for(pod) &&
         std::ranges::count_if(gpus, [&](MilliGpu free) { return free >= pod.each; }) >= pod.gpus;
}

std::vector<int> Room::fullest_gpus_for(const trace::Pod& pod) const {
  const auto free_of = [this](int index) { return gpus[static_cast<std::size_t>(index)]; };
  std::vector<int> indexes(gpus.size());
  std::iota(indexes.begin(), indexes.end(), 0);
  std::erase_if(indexes, [&](int index) { return free_of(index) < pod.each; });
  std::ranges::sort(indexes, {}, [&](int index) { return std::pair(free_of(index), index); });
  indexes.resize(static_cast<std::size_t>(pod.gpus));
  return indexes;
}

bool Room::take(const trace::Pod& pod, std::span<const int> indexes) {
  cpu -= pod.cpu;
  memory -= pod.memory;
  gpu_total -= pod.demand();
  for (const int index : indexes) {
    gpus[static_cast<std::size_t>(index)] -= pod.each;
  }
  return cpu.value >= 0 && memory.value >= 0 && std::ssize(indexes) == pod.gpus && has_model_for(pod) &&
         std::ranges::all_of(gpus, [](MilliGpu free) { return free.value >= 0; });
}

}  // namespace stoker::sim
