#pragma once

#include <functional>
#include <string_view>

namespace stoker::sim {

// Told often how far a run has come. It decides how much of that to show.
using Progress = std::function<void(std::string_view)>;

}  // namespace stoker::sim
