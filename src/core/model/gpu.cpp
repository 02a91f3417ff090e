#include "core/model/gpu.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "base/unit_text.h"

namespace stoker {

bool model_matches(std::string_view wanted, std::string_view model) {
  const auto same_letter = [](unsigned char a, unsigned char b) {
    return std::tolower(a) == std::tolower(b);
  };
  return std::ranges::equal(wanted, model.substr(0, wanted.size()), same_letter) &&
         (model.size() == wanted.size() || model[wanted.size()] == '-');
}

std::optional<GpuGrant> grant_on(const Gpu& gpu, const GpuRequest& request) {
  const auto names_it = [&](const std::string& wanted) { return model_matches(wanted, gpu.model); };
  if (!request.models.empty() && std::ranges::none_of(request.models, names_it)) {
    return std::nullopt;
  }
  if (gpu.memory < request.min_memory.value_or(Bytes{}) || gpu.memory < request.memory.value_or(Bytes{})) {
    return std::nullopt;
  }
  if (!request.is_share()) {
    return GpuGrant{gpu.index, gpu.uuid, true, gpu.memory, kWholeGpu};
  }
  const MilliGpu compute = request.fraction.value_or(request.compute.value_or(MilliGpu{}));
  const Bytes memory = request.memory.value_or(gpu.memory * compute.value / kWholeGpu.value);
  return GpuGrant{gpu.index, gpu.uuid, false, memory, compute};
}

std::string describe(const GpuRequest& request) {
  if (request.count == 0) {
    return "no GPU";
  }
  const std::string models =
      request.models.empty() ? "" : fmt::format("{} ", fmt::join(request.models, " or "));
  std::string text = fmt::format("{} {}GPU{}", request.count, models, request.count == 1 ? "" : "s");
  if (request.min_memory) {
    text += fmt::format(" of at least {}", to_text(*request.min_memory));
  }
  if (!request.is_share()) {
    return text;
  }
  std::vector<std::string> parts;
  if (request.fraction) {
    parts.push_back(to_text(*request.fraction));
  }
  if (request.memory) {
    parts.push_back(to_text(*request.memory));
  }
  if (request.compute) {
    parts.push_back(fmt::format("{}% compute", static_cast<double>(request.compute->value) / 10));
  }
  return fmt::format("a share ({}) of {}", fmt::join(parts, ", "), text);
}

}  // namespace stoker
