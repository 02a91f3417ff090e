// Plain, pitched and managed memory, and arrays.

#include <algorithm>

#include "shim/books.h"
#include "shim/families.h"

namespace stoker::shim {
namespace {

constexpr std::uint64_t kUsualPitchStep = 512;
constexpr std::uint64_t kLargestElement = 8;  // of the packed, normalised and compressed formats
constexpr unsigned kMaxMipLevels = 32;

template <typename Allocate, typename Pointer, typename Size, typename... Rest>
Status allocate_plain(Allocate real, Pointer* pointer, Size size, Rest... rest) {
  if (Share::find() == nullptr || pointer == nullptr) {
    return real(pointer, size, rest...);
  }
  return acquire_here(Kind::Pointer, footprint(size), [&](Holding& holding) {
    const Status status = real(pointer, size, rest...);
    holding.key = *pointer;
    return status;
  });
}

template <typename Allocate, typename Free, typename Pointer, typename Size>
Status allocate_pitched(Allocate real, Free undo, Pointer* pointer, Size* pitch, Size width, Size height,
                        unsigned element) {
  if (Share::find() == nullptr || pointer == nullptr || pitch == nullptr) {
    return real(pointer, pitch, width, height, element);
  }
  const std::uint64_t expected = footprint(times(round_up(width, kUsualPitchStep), height));
  return acquire_here(Kind::Pointer, expected, [&](Holding& holding) {
    if (const Status status = real(pointer, pitch, width, height, element); !ok(status)) {
      return status;
    }
    const std::uint64_t taken = footprint(times(*pitch, height));
    if (!make_room(holding.charge, taken)) {
      undo(*pointer);
      return Status::OutOfMemory;
    }
    holding.charge.settle(taken);
    holding.key = *pointer;
    return Status::Success;
  });
}

// Either call frees memory of either kind.
template <typename Free>
Status free_pointer(Address address, Free real) {
  if (Share::find() == nullptr) {
    return real();
  }
  Loan* loan = take_loan(address);
  const Status status = release(Kind::Pointer, address, real);
  end_loan(loan, ok(status));
  return status;
}

std::uint64_t element_size(const VolumeShape& shape) {
  switch (shape.format) {
    case Format::Unsigned8:
    case Format::Signed8:
      return shape.channels;
    case Format::Unsigned16:
    case Format::Signed16:
    case Format::Half:
      return times(2, shape.channels);
    case Format::Unsigned32:
    case Format::Signed32:
    case Format::Float:
      return times(4, shape.channels);
  }
  return kLargestElement;
}

// An estimate: the driver tells the size only of arrays that it does not back itself.
std::uint64_t array_size(VolumeShape shape, unsigned levels) {
  if ((shape.flags & (kSparseArray | kDeferredArray)) != 0) {
    return 0;
  }
  std::uint64_t size = 0;
  for (unsigned level = 0; level < std::clamp(levels, 1U, kMaxMipLevels) && shape.width > 0; ++level) {
    const std::uint64_t row = times(shape.width, element_size(shape));
    size += times(times(row, std::max<std::size_t>(shape.height, 1)), std::max<std::size_t>(shape.depth, 1));
    shape.width = std::max<std::size_t>(shape.width / 2, 1);
    shape.height /= 2;
    shape.depth /= (shape.flags & (kLayeredArray | kCubeArray)) != 0 ? 1 : 2;
  }
  return footprint(size);
}

template <typename Create, typename Shape, typename... Levels>
Status create_array(Create real, Array* array, const Shape* shape, Levels... levels) {
  if (Share::find() == nullptr || array == nullptr || shape == nullptr) {
    return real(array, shape, levels...);
  }
  VolumeShape volume{shape->width, shape->height, 0, shape->format, shape->channels, 0};
  if constexpr (requires { shape->depth; }) {
    volume.depth = shape->depth;
    volume.flags = shape->flags;
  }
  return acquire_here(Kind::Array, array_size(volume, std::max({1U, levels...})), [&](Holding& holding) {
    const Status status = real(array, shape, levels...);
    holding.key = key_of(*array);
    return status;
  });
}

template <typename Destroy>
Status destroy_array(Destroy real, Array array) {
  const Status status = release(Kind::Array, key_of(array), [&] { return real(array); });
  if (ok(status)) {
    unmap_array(key_of(array));
  }
  return status;
}

}  // namespace

extern "C" {

Status cuMemAlloc(unsigned* pointer, unsigned size) {
  return allocate_plain(REAL(cuMemAlloc), pointer, size);
}

Status cuMemAlloc_v2(Address* pointer, std::size_t size) {
  return allocate_plain(REAL(cuMemAlloc_v2), pointer, size);
}

// In full, since all its pages may move to the GPU at any time.
Status cuMemAllocManaged(Address* pointer, std::size_t size, unsigned flags) {
  return allocate_plain(REAL(cuMemAllocManaged), pointer, size, flags);
}

Status cuMemAllocPitch(unsigned* pointer, unsigned* pitch, unsigned width, unsigned height,
                       unsigned element) {
  return allocate_pitched(REAL(cuMemAllocPitch), REAL(cuMemFree), pointer, pitch, width, height, element);
}

Status cuMemAllocPitch_v2(Address* pointer, std::size_t* pitch, std::size_t width, std::size_t height,
                          unsigned element) {
  return allocate_pitched(REAL(cuMemAllocPitch_v2), REAL(cuMemFree_v2), pointer, pitch, width, height,
                          element);
}

Status cuMemFree(unsigned pointer) {
  return free_pointer(pointer, [&] { return REAL(cuMemFree)(pointer); });
}

Status cuMemFree_v2(Address pointer) {
  return free_pointer(pointer, [&] { return REAL(cuMemFree_v2)(pointer); });
}

Status cuMemFreeAsync(Address pointer, Stream stream) {
  return free_pointer(pointer, [&] { return REAL(cuMemFreeAsync)(pointer, stream); });
}

Status cuMemFreeAsync_ptsz(Address pointer, Stream stream) {
  return free_pointer(pointer, [&] { return REAL(cuMemFreeAsync_ptsz)(pointer, stream); });
}

Status cuArrayCreate(Array* array, const OldArrayShape* shape) {
  return create_array(REAL(cuArrayCreate), array, shape);
}

Status cuArrayCreate_v2(Array* array, const ArrayShape* shape) {
  return create_array(REAL(cuArrayCreate_v2), array, shape);
}

Status cuArray3DCreate(Array* array, const OldVolumeShape* shape) {
  return create_array(REAL(cuArray3DCreate), array, shape);
}

Status cuArray3DCreate_v2(Array* array, const VolumeShape* shape) {
  return create_array(REAL(cuArray3DCreate_v2), array, shape);
}

Status cuMipmappedArrayCreate(Array* array, const VolumeShape* shape, unsigned levels) {
  return create_array(REAL(cuMipmappedArrayCreate), array, shape, levels);
}

Status cuArrayDestroy(Array array) {
  return destroy_array(REAL(cuArrayDestroy), array);
}

Status cuMipmappedArrayDestroy(Array array) {
  return destroy_array(REAL(cuMipmappedArrayDestroy), array);
}

}  // extern "C"
}  // namespace stoker::shim
