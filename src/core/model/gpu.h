#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/units.h"

namespace stoker {

struct Gpu {
  int index = 0;  // as nvidia-smi numbers it
  std::string uuid;
  std::string model;  // short, such as A100-80GB or L4
  Bytes memory;
  bool simulated = false;

  bool operator==(const Gpu&) const = default;
};

// The GPUs that one replica asks for. Amounts are for each GPU.
struct GpuRequest {
  int count = 0;
  std::vector<std::string> models;  // any, if empty
  std::optional<Bytes> min_memory;  // of a whole GPU

  // Any of these makes it a share. `fraction` is of both memory and compute, and excludes the other two.
  std::optional<MilliGpu> fraction;
  std::optional<Bytes> memory;
  std::optional<MilliGpu> compute;

  bool is_share() const { return fraction || memory || compute; }
  bool operator==(const GpuRequest&) const = default;
};

// What a replica holds of one GPU.
struct GpuGrant {
  int index = 0;
  std::string uuid;
  bool whole = false;
  Bytes memory;
  MilliGpu compute;  // zero if only memory is set aside

  bool operator==(const GpuGrant&) const = default;
};

// Whether `wanted` names `model` or its family, in any letter case: "a100" matches A100-80GB, and L4 not
// L40S.
bool model_matches(std::string_view wanted, std::string_view model);

// What `request` would take of `gpu`, or nothing if it could not use that GPU even when empty.
std::optional<GpuGrant> grant_on(const Gpu& gpu, const GpuRequest& request);

// "2 H100 GPUs", "a share (4Gi) of 1 GPU".
std::string describe(const GpuRequest& request);

}  // namespace stoker
