#pragma once

#include <string>
#include <string_view>

#include "base/units.h"

namespace stoker {

// The name that specs use for a GPU: "NVIDIA A100-SXM4-80GB" is A100-80GB, and "Tesla T4" is T4.
std::string short_model_name(std::string_view product_name, Bytes memory);

}  // namespace stoker
