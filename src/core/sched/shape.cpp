#include "core/sched/shape.h"

#include <algorithm>
#include <tuple>

namespace stoker::sched {
namespace {

constexpr SliceMask kMediaEngines = SliceMask{1} << 31U;
constexpr std::size_t kUnusedShapesKept = 1024;

const MigProfile* profile_of(const Gpu& gpu, const Slice& slice) {
  const auto profile = std::ranges::find(gpu.mig_profiles, slice.profile, &MigProfile::name);
  return profile == gpu.mig_profiles.end() ? nullptr : &*profile;
}

auto fields_of(const ResourceRequest& request) {
  const GpuRequest& gpu = request.gpu;
  return std::tie(request.cpu, request.memory, gpu.count, gpu.fraction, gpu.memory, gpu.compute,
                  gpu.min_memory, gpu.mig, gpu.models);
}

}  // namespace

SliceMask mask_of(const MigProfile& profile, int start) {
  const SliceMask covered = ((SliceMask{1} << profile.memory_slices) - 1) << start;
  // Only the profiles that take the media engines allow fewer instances than they have positions.
  return profile.max_instances < std::ssize(profile.starts) ? covered | kMediaEngines : covered;
}

Portion portion_of(const Gpu& gpu, const GpuGrant& grant) {
  Portion portion{grant.whole ? Hold::Whole : Hold::Share, grant.memory, grant.compute,
                  quota_amount(gpu, grant)};
  if (grant.slice) {
    const MigProfile* profile = profile_of(gpu, *grant.slice);
    portion.hold = Hold::Slice;
    portion.slices = profile == nullptr ? ~SliceMask{0} : mask_of(*profile, grant.slice->start);
  }
  return portion;
}

MilliGpu Shape::least_amount() const {
  std::optional<MilliGpu> least;
  for (GpuKind kind = 0; kind < portions.size(); ++kind) {
    if (!portions[kind].empty()) {
      least = std::min(least.value_or(amount_on(kind)), amount_on(kind));
    }
  }
  return least.value_or(request.gpu.fraction.value_or(kWholeGpu) * gpus);
}

bool Shapes::ByRequest::operator()(const ResourceRequest& a, const ResourceRequest& b) const {
  return fields_of(a) < fields_of(b);
}

void Shapes::add_new_kinds(Shape& shape) const {
  while (shape.portions.size() < hardware_.gpu_kinds().size()) {
    const Gpu& gpu = hardware_.gpu_kinds()[shape.portions.size()];
    std::vector<Portion>& portions = shape.portions.emplace_back();
    std::optional<GpuGrant> grant = shape.gpus > 0 ? grant_on(gpu, shape.request.gpu) : std::nullopt;
    if (grant && grant->slice) {
      for (const int start : profile_of(gpu, *grant->slice)->starts) {
        grant->slice->start = start;
        portions.push_back(portion_of(gpu, *grant));
      }
    } else if (grant) {
      portions.push_back(portion_of(gpu, *grant));
    }
  }
}

ShapePtr Shapes::of(const ResourceRequest& request) {
  if (const auto known = shapes_.find(request); known != shapes_.end()) {
    return known->second;
  }
  if (shapes_.size() >= sweep_at_) {
    std::erase_if(shapes_, [](const auto& entry) { return entry.second.use_count() == 1; });
    sweep_at_ = 2 * shapes_.size() + kUnusedShapesKept;
  }
  auto shape = std::make_shared<Shape>(
      Shape{++serial_, request, request.cpu_reserved(), request.memory_reserved(), request.gpu.count});
  add_new_kinds(*shape);
  return shapes_.emplace(request, std::move(shape)).first->second;
}

void Shapes::hardware_changed() {
  for (const auto& [request, shape] : shapes_) {
    add_new_kinds(*shape);
  }
}

}  // namespace stoker::sched
