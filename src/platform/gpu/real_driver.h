#pragma once

#include "platform/gpu/driver.h"

namespace stoker {

// Each GPU has a helper process of its own for NVML, so that one that hangs hides no other, and each errand
// has one for CUDA.
std::unique_ptr<GpuDriver> open_real_driver(EventLoop& loop, const GpuInventory& inventory,
                                            const std::function<void(const XidEvent&)>& on_xid);

}  // namespace stoker
