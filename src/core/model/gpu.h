#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/units.h"

namespace stoker {

// A size of slice that MIG can cut. It covers `memory_slices` positions from one of `starts`.
struct MigProfile {
  std::string name;  // such as 1g.10gb
  Bytes memory;
  int compute_slices = 0;
  int memory_slices = 0;
  std::vector<int> starts;
  int max_instances = 0;

  bool operator==(const MigProfile&) const = default;
};

// How directly two GPUs of a node reach each other over PCIe, from the worst to the best.
enum class PciePath : std::uint8_t { CrossSocket, NumaNode, HostBridge, Switches, OneSwitch, Board };

struct GpuLink {
  int peer = 0;  // the other GPU's index
  PciePath pcie = PciePath::CrossSocket;
  int nvlinks = 0;  // directly or through NVSwitch

  bool operator==(const GpuLink&) const = default;
};

// A GPU serves slices only while MIG is on, and anything else only while it is off.
enum class MigMode : std::uint8_t {
  Either,  // it has no MIG, or is simulated
  Off,
  On,
};

struct Gpu {
  int index = 0;  // as nvidia-smi numbers it
  std::string uuid;
  std::string model;  // short, such as A100-80GB or L4
  Bytes memory;
  bool simulated = false;
  std::optional<int> numa_node;
  std::vector<GpuLink> links;            // empty if unknown
  std::vector<MigProfile> mig_profiles;  // empty unless it has MIG
  MigMode mig_mode = MigMode::Either;
  std::string mig_mode_stuck;  // why the mode would not change, if that was tried

  bool operator==(const Gpu&) const = default;
};

constexpr std::string_view kAutoMig = "auto";

// The GPUs that one replica asks for. Amounts are for each GPU.
struct GpuRequest {
  int count = 0;
  std::vector<std::string> models;  // any, if empty
  std::optional<Bytes> min_memory;  // of a whole GPU

  // Any of these makes it a share. `fraction` is of both memory and compute, and excludes the other two.
  std::optional<MilliGpu> fraction;
  std::optional<Bytes> memory;
  std::optional<MilliGpu> compute;

  // One slice: a profile's name, or kAutoMig for the smallest that has `memory`.
  std::optional<std::string> mig;

  bool is_share() const { return !mig && (fraction || memory || compute); }
  bool operator==(const GpuRequest&) const = default;
};

struct Slice {
  std::string profile;
  int start = 0;
  int size = 0;  // in memory slices

  bool operator==(const Slice&) const = default;
};

// What a replica holds of one GPU.
struct GpuGrant {
  int index = 0;
  std::string uuid;
  bool whole = false;
  Bytes memory;
  MilliGpu compute;  // zero if only memory is set aside
  std::optional<Slice> slice;

  bool operator==(const GpuGrant&) const = default;
};

// Whether `wanted` names `model` or its family, in any letter case: "a100" matches A100-80GB, and L4 not
// L40S.
bool model_matches(std::string_view wanted, std::string_view model);

// What `request` would take of `gpu`, or nothing if it could not use that GPU even when empty.
// A slice is at its profile's first position.
std::optional<GpuGrant> grant_on(const Gpu& gpu, const GpuRequest& request);

// What `grant` counts as against a quota: the larger of a share's two fractions, or a slice's part of the
// GPU.
MilliGpu quota_amount(const Gpu& gpu, const GpuGrant& grant);

// "2 H100 GPUs", "a share (4Gi) of 1 GPU".
std::string describe(const GpuRequest& request);

}  // namespace stoker
