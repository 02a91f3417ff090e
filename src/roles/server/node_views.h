#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "core/control/state.h"
#include "protocol/admin_api.h"
#include "protocol/api.h"

namespace stoker::api {

std::vector<NodeView> node_views(const control::State& state);  // by name

// Of one model or family, or else of all.
int count_gpus(std::span<const NodeView> nodes, std::optional<std::string_view> family = std::nullopt);

}  // namespace stoker::api
