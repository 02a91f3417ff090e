#pragma once

#include <optional>
#include <vector>

#include "platform/gpu/nvml.h"

namespace stoker {

// One GPU's MIG mode and slices, in a helper process. A slice is a GPU instance that one compute instance
// fills.
class Mig {
 public:
  Mig(const Nvml& nvml, nvml::Device* device, const helper::Brief& brief)
      : nvml_(nvml), device_(device), brief_(brief) {}

  // Some drivers list none while the mode is off.
  std::vector<MigProfile> profiles() const;

  Result<std::vector<CutSlice>> list() const;
  std::optional<Slice> slice_with_id(unsigned gpu_instance) const;
  Result<CutSlice> cut(const Slice& slice) const;  // leaves nothing if it fails
  Result<> destroy(const Slice& slice) const;      // one that is gone already is fine
  Result<> set_mode(bool on) const;

 private:
  struct Profile {
    unsigned id = 0;
    MigProfile shape;
  };

  struct Instance {
    nvml::GpuInstance* handle = nullptr;
    unsigned id = 0;
    unsigned compute_slices = 0;
    Slice slice;
  };

  std::vector<Profile> numbered_profiles() const;
  std::string profile_name(unsigned index, const nvml::Profile& profile) const;
  Result<std::vector<Instance>> instances() const;
  Result<Instance> identify(nvml::GpuInstance* handle, const Profile& profile) const;
  std::vector<nvml::ComputeProfile> compute_profiles(const Instance& instance) const;
  Result<std::vector<nvml::ComputeInstance*>> compute_instances(const Instance& instance,
                                                                const nvml::ComputeProfile& profile) const;
  Result<nvml::ComputeProfile> filling_profile(const Instance& instance) const;
  Result<CutSlice> describe(const Instance& instance) const;
  Result<CutSlice> fill(const Instance& instance) const;
  Result<> destroy(const Instance& instance) const;
  Result<> drain() const;

  Nvml nvml_;
  nvml::Device* device_;
  const helper::Brief& brief_;
};

}  // namespace stoker
