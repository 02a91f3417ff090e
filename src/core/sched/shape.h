#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "core/model/resources.h"
#include "core/sched/hardware.h"

namespace stoker::sched {

// A GPU is used in one of these ways at a time.
enum class Hold : std::uint8_t { None, Share, Slice, Whole };

// A bit for each of a GPU's memory slices, and one for its media engines.
using SliceMask = std::uint32_t;
SliceMask mask_of(const MigProfile& profile, int start);

// What is held of one GPU.
struct Portion {
  Hold hold = Hold::None;
  Bytes memory;
  MilliGpu compute;
  MilliGpu amount;  // against a quota
  SliceMask slices = 0;
};

Portion portion_of(const Gpu& gpu, const GpuGrant& grant);

// A request, worked out for every kind of GPU.
struct Shape {
  std::uint64_t serial = 0;
  ResourceRequest request;
  MilliCpu cpu;
  Bytes memory;
  int gpus = 0;
  // By GPU kind. None if it cannot use that kind, and one for each legal position if it is a slice.
  std::vector<std::vector<Portion>> portions;

  MilliGpu amount_on(GpuKind kind) const { return portions[kind].front().amount * gpus; }
  MilliGpu least_amount() const;  // on the kind where it counts least
};

using ShapePtr = std::shared_ptr<const Shape>;

// Gives equal requests the same shape.
class Shapes {
 public:
  explicit Shapes(const Hardware& hardware) : hardware_(hardware) {}

  ShapePtr of(const ResourceRequest& request);
  void hardware_changed();

 private:
  struct ByRequest {
    bool operator()(const ResourceRequest& a, const ResourceRequest& b) const;
  };

  void add_new_kinds(Shape& shape) const;

  const Hardware& hardware_;
  std::map<ResourceRequest, std::shared_ptr<Shape>, ByRequest> shapes_;
  std::size_t sweep_at_ = 0;
  std::uint64_t serial_ = 0;
};

}  // namespace stoker::sched
