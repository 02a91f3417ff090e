#include "platform/gpu/driver.h"

#include "platform/gpu/real_driver.h"
#include "platform/gpu/simulated_driver.h"

namespace stoker {

std::unique_ptr<GpuDriver> GpuDriver::open(EventLoop& loop, const GpuInventory& inventory,
                                           std::function<void(const XidEvent&)> on_xid) {
  if (inventory.gpus.empty() || inventory.gpus.front().gpu.simulated) {
    return open_simulated_driver(loop, inventory, std::move(on_xid));
  }
  return open_real_driver(loop, inventory, on_xid);
}

}  // namespace stoker
