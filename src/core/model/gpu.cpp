#include "core/model/gpu.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "base/unit_text.h"

namespace stoker {

namespace {

const MigProfile* profile_for(const Gpu& gpu, const GpuRequest& request) {
  const MigProfile* smallest = nullptr;
  for (const MigProfile& profile : gpu.mig_profiles) {
    // A profile such as 1g.10gb+me takes the GPU's one set of media engines, so it must be asked for.
    const bool suits = request.mig == kAutoMig ? !profile.name.contains('+') : request.mig == profile.name;
    if (suits && profile.max_instances > 0 && profile.memory >= request.memory.value_or(Bytes{}) &&
        (smallest == nullptr || std::pair(profile.memory_slices, profile.compute_slices) <
                                    std::pair(smallest->memory_slices, smallest->compute_slices))) {
      smallest = &profile;
    }
  }
  return smallest;
}

std::optional<GpuGrant> slice_of(const Gpu& gpu, const GpuRequest& request) {
  const MigProfile* profile = profile_for(gpu, request);
  if (profile == nullptr || profile->starts.empty() || gpu.mig_mode == MigMode::Off) {
    return std::nullopt;
  }
  const int all = std::ranges::max_element(gpu.mig_profiles, {}, &MigProfile::compute_slices)->compute_slices;
  return GpuGrant{.index = gpu.index,
                  .uuid = gpu.uuid,
                  .memory = profile->memory,
                  .compute = kWholeGpu * profile->compute_slices / std::max(all, 1),
                  .slice = Slice{profile->name, profile->starts.front(), profile->memory_slices}};
}

}  // namespace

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
  if (request.mig) {
    return slice_of(gpu, request);
  }
  if (gpu.mig_mode == MigMode::On) {
    return std::nullopt;
  }
  if (!request.is_share()) {
    return GpuGrant{gpu.index, gpu.uuid, true, gpu.memory, kWholeGpu};
  }
  const MilliGpu compute = request.fraction.value_or(request.compute.value_or(MilliGpu{}));
  const Bytes memory = request.memory.value_or(gpu.memory * compute.value / kWholeGpu.value);
  return GpuGrant{gpu.index, gpu.uuid, false, memory, compute};
}

MilliGpu quota_amount(const Gpu& gpu, const GpuGrant& grant) {
  const MilliGpu by_memory{grant.memory.value * kWholeGpu.value /
                           std::max(gpu.memory.value, std::int64_t{1})};
  // Slices count by compute, so that 4g and 3g make one GPU. Those with double memory, such as 1g.20gb, fill
  // it sooner.
  if (grant.slice && by_memory < grant.compute * 3 / 2) {
    return grant.compute;
  }
  return std::max({by_memory, grant.compute, MilliGpu{1}});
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
  if (request.mig) {
    const bool by_size = request.mig == kAutoMig;
    return fmt::format("a slice ({}) of {}",
                       by_size ? to_text(request.memory.value_or(Bytes{})) : *request.mig, text);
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
