#pragma once

#include "platform/gpu/nvml.h"

// What a helper process finds out for discovery.
namespace stoker {

// Nothing if the machine has no driver. A driver that is broken is a failure.
Result<std::optional<Nvml>> start_nvml(const helper::Brief& brief);

Result<helper::Surveyed> survey_driver(const Nvml& nvml, const helper::Brief& brief);

// Without its links.
Result<NodeGpu> describe_gpu(const Nvml& nvml, nvml::Device* device, const helper::Brief& brief);

bool has_nvidia_card(const Path& pci_devices);

}  // namespace stoker
