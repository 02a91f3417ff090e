#pragma once

#include <string>

namespace stoker {

// A character device.
struct DeviceNode {
  std::string path;
  int major = 0;
  int minor = 0;

  bool operator==(const DeviceNode&) const = default;
};

}  // namespace stoker
