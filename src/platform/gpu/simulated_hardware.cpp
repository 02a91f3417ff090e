#include "platform/gpu/simulated_hardware.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace stoker {
namespace {

// A profile's name has a round figure, which can be far from what it holds.
struct SliceSize {
  int named_gb = 0;
  int mib = 0;
};

// A model with seven compute slices and eight memory slices, and the size of 1, 2, 4 and 8 of the latter.
struct SevenSliceModel {
  std::string_view name;
  SliceSize eighth;
  SliceSize quarter;
  SliceSize half;
  SliceSize whole;
};

constexpr std::array<SevenSliceModel, 5> kSevenSliceModels{{
    {"A100-40GB", {5, 4864}, {10, 9856}, {20, 19968}, {40, 40192}},
    {"A100-80GB", {10, 9856}, {20, 19968}, {40, 40192}, {80, 80384}},
    {"H100-80GB", {10, 9984}, {20, 20096}, {40, 40448}, {80, 81152}},
    {"H200", {18, 16384}, {35, 33280}, {71, 71424}, {141, 143360}},
    {"B200", {23, 20992}, {45, 45312}, {90, 91136}, {180, 182784}},
}};

constexpr int kDgx1Gpus = 8;
constexpr std::array<std::array<int, kDgx1Gpus>, kDgx1Gpus> kDgx1Nvlinks{{
    {0, 1, 1, 2, 2, 0, 0, 0},
    {1, 0, 2, 1, 0, 2, 0, 0},
    {1, 2, 0, 2, 0, 0, 1, 0},
    {2, 1, 2, 0, 0, 0, 0, 1},
    {2, 0, 0, 0, 0, 1, 1, 2},
    {0, 2, 0, 0, 1, 0, 2, 1},
    {0, 0, 1, 0, 1, 2, 0, 2},
    {0, 0, 0, 1, 2, 1, 2, 0},
}};

MigProfile profile(int compute_slices, int memory_slices, SliceSize size, const std::vector<int>& starts) {
  return {.name = fmt::format("{}g.{}gb", compute_slices, size.named_gb),
          .memory = mebibytes(size.mib),
          .compute_slices = compute_slices,
          .memory_slices = memory_slices,
          .starts = starts,
          .max_instances = static_cast<int>(starts.size())};
}

MigProfile with_media_engines(MigProfile plain) {
  plain.name += "+me";
  plain.max_instances = 1;
  return plain;
}

std::vector<MigProfile> seven_slice_profiles(const SevenSliceModel& model) {
  const MigProfile smallest = profile(1, 1, model.eighth, {0, 1, 2, 3, 4, 5, 6});
  return {smallest,
          with_media_engines(smallest),
          profile(1, 2, model.quarter, {0, 2, 4, 6}),
          profile(2, 2, model.quarter, {0, 2, 4}),
          profile(3, 4, model.half, {0, 4}),
          profile(4, 4, model.half, {0}),
          profile(7, 8, model.whole, {0})};
}

std::vector<MigProfile> a30_profiles() {
  const MigProfile quarter = profile(1, 1, {6, 5836}, {0, 1, 2, 3});
  const MigProfile half = profile(2, 2, {12, 11672}, {0, 2});
  return {quarter, with_media_engines(quarter), half, with_media_engines(half),
          profile(4, 4, {24, 23344}, {0})};
}

int links_to_nvswitch(std::string_view model) {
  if (model.starts_with("A100")) {
    return 12;
  }
  return model.starts_with("H100") || model == "H200" || model == "B200" ? 18 : 0;
}

PciePath pcie_path(const Gpu& from, const Gpu& to, bool dgx1) {
  if (from.numa_node != to.numa_node) {
    return PciePath::CrossSocket;
  }
  if (from.index / 2 == to.index / 2) {
    return PciePath::OneSwitch;
  }
  return dgx1 ? PciePath::HostBridge : PciePath::NumaNode;
}

}  // namespace

std::vector<MigProfile> simulated_mig_profiles(std::string_view model) {
  if (model == "A30") {
    return a30_profiles();
  }
  const auto found = std::ranges::find(kSevenSliceModels, model, &SevenSliceModel::name);
  return found == kSevenSliceModels.end() ? std::vector<MigProfile>{} : seven_slice_profiles(*found);
}

void wire_simulated_gpus(std::span<Gpu> gpus) {
  const int count = static_cast<int>(gpus.size());
  const int pairs_on_first_socket = (count + 3) / 4;
  for (Gpu& gpu : gpus) {
    gpu.numa_node = gpu.index / 2 < pairs_on_first_socket ? 0 : 1;
  }
  const bool dgx1 = count == kDgx1Gpus && std::ranges::count(gpus, "V100", &Gpu::model) == count;
  for (std::size_t from = 0; from < gpus.size(); ++from) {
    Gpu& gpu = gpus[from];
    const int switched = links_to_nvswitch(gpu.model);
    gpu.links.reserve(gpus.size() - 1);
    for (std::size_t to = 0; to < gpus.size(); ++to) {
      const Gpu& peer = gpus[to];
      if (to != from) {
        const int through_switch = peer.model == gpu.model ? switched : 0;
        gpu.links.push_back(
            {peer.index, pcie_path(gpu, peer, dgx1), dgx1 ? kDgx1Nvlinks[from][to] : through_switch});
      }
    }
  }
}

}  // namespace stoker
