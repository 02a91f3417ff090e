#pragma once

#include "platform/gpu/driver.h"

namespace stoker {

// Its GPUs are idle and well until a fault is injected. Slices and faults last as long as the object.
std::unique_ptr<GpuDriver> open_simulated_driver(EventLoop& loop, const GpuInventory& inventory,
                                                 std::function<void(const XidEvent&)> on_xid);

}  // namespace stoker
