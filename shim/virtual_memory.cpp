// Memory from cuMemCreate, which lasts until its last handle and its last mapping are gone.

#include "shim/books.h"
#include "shim/families.h"

namespace stoker::shim {
namespace {

struct Block {
  Charge charge;
  int references = 0;
};

// A handle, a mapping at an address, or a mapping into an array.
struct Reference {
  Reference* next = nullptr;
  std::uint64_t key = 0;
  Block* block = nullptr;
  std::uint64_t size = 0;  // of a mapping at an address
};

using References = Table<Reference>;

struct VirtualMemory {
  Mutex mutex;  // held across the driver's calls that end a reference, since keys are reused at once
  References handles;
  References mappings;
  References arrays;
};

void add(References& table, Reference* reference, std::uint64_t key, Block* block) {
  reference->key = key;
  reference->block = block;
  ++block->references;
  table.put(reference);
}

void drop(Reference* reference) {
  if (reference == nullptr) {
    return;
  }
  if (--reference->block->references == 0) {
    reference->block->charge.settle(0);
    std::free(reference->block);
  }
  std::free(reference);
}

// Has `refer` call the driver, and then put the new reference in a table if it is to memory of ours.
template <typename Refer>
Status with_new_reference(Refer refer) {
  Reference* reference = make(Reference{});
  if (reference == nullptr) {
    return Status::OutOfMemory;
  }
  auto& memory = per_process<VirtualMemory>();
  const Lock lock(memory.mutex);
  const Status status = refer(memory, reference);
  if (reference->block == nullptr) {
    std::free(reference);
  }
  return status;
}

// An array keeps all that was ever mapped into it until it is destroyed: we do not follow its tiles.
Status mapped_into_arrays(Status status, const ArrayMapping* list, unsigned count) {
  for (unsigned i = 0; ok(status) && i < count; ++i) {
    with_new_reference([&](VirtualMemory& memory, Reference* reference) {
      const Reference* handle =
          list[i].operation == kMapOperation ? memory.handles.find(list[i].handle) : nullptr;
      const Reference* latest = memory.arrays.find(key_of(list[i].array));
      if (handle != nullptr && (latest == nullptr || latest->block != handle->block)) {
        add(memory.arrays, reference, key_of(list[i].array), handle->block);
      }
      return status;
    });
  }
  return status;
}

}  // namespace

void unmap_array(std::uint64_t array) {
  auto& memory = per_process<VirtualMemory>();
  const Lock lock(memory.mutex);
  while (memory.arrays.find(array) != nullptr) {
    drop(memory.arrays.take(array));
  }
}

extern "C" {

Status cuMemCreate(MemoryHandle* handle, std::size_t size, const MemoryProperties* properties,
                   unsigned long long flags) {
  Share* share = Share::find();
  if (share == nullptr || properties == nullptr || properties->location.type != kOnDevice) {
    return REAL(cuMemCreate)(handle, size, properties, flags);
  }
  notice_primary_context(properties->location.id);
  Block* block = make(Block{{share->gpu_of(properties->location.id)}});
  if (block == nullptr) {
    return Status::OutOfMemory;
  }
  Status status = Status::OutOfMemory;
  if (make_room(block->charge, size)) {
    status = with_new_reference([&](VirtualMemory& memory, Reference* reference) {
      const Status created = REAL(cuMemCreate)(handle, size, properties, flags);
      if (ok(created)) {
        add(memory.handles, reference, *handle, block);
      }
      return created;
    });
  }
  if (!ok(status)) {
    block->charge.settle(0);
    std::free(block);
  }
  return status;
}

Status cuMemRetainAllocationHandle(MemoryHandle* handle, void* address) {
  return with_new_reference([&](VirtualMemory& memory, Reference* reference) {
    const Status status = REAL(cuMemRetainAllocationHandle)(handle, address);
    Block* block = nullptr;
    memory.mappings.for_each([&](const Reference& mapping) {
      block = key_of(address) - mapping.key < mapping.size ? mapping.block : block;
    });
    if (ok(status) && block != nullptr) {
      add(memory.handles, reference, *handle, block);
    }
    return status;
  });
}

Status cuMemRelease(MemoryHandle handle) {
  auto& memory = per_process<VirtualMemory>();
  const Lock lock(memory.mutex);
  const Status status = REAL(cuMemRelease)(handle);
  if (ok(status)) {
    drop(memory.handles.take(handle));
  }
  return status;
}

Status cuMemMap(Address address, std::size_t size, std::size_t offset, MemoryHandle handle,
                unsigned long long flags) {
  return with_new_reference([&](VirtualMemory& memory, Reference* reference) {
    const Status status = REAL(cuMemMap)(address, size, offset, handle, flags);
    const Reference* known = memory.handles.find(handle);
    if (ok(status) && known != nullptr) {
      reference->size = size;
      add(memory.mappings, reference, address, known->block);
    }
    return status;
  });
}

// One call may end several mappings.
Status cuMemUnmap(Address address, std::size_t size) {
  auto& memory = per_process<VirtualMemory>();
  const Lock lock(memory.mutex);
  const Status status = REAL(cuMemUnmap)(address, size);
  if (!ok(status)) {
    return status;
  }
  if (const Reference* first = memory.mappings.find(address); first != nullptr && first->size == size) {
    drop(memory.mappings.take(address));
    return status;
  }
  memory.mappings.remove_if([&](Reference* mapping) {
    const bool inside = mapping->key - address < size;
    if (inside) {
      drop(mapping);
    }
    return inside;
  });
  return status;
}

Status cuMemMapArrayAsync(ArrayMapping* list, unsigned count, Stream stream) {
  return mapped_into_arrays(REAL(cuMemMapArrayAsync)(list, count, stream), list, count);
}

Status cuMemMapArrayAsync_ptsz(ArrayMapping* list, unsigned count, Stream stream) {
  return mapped_into_arrays(REAL(cuMemMapArrayAsync_ptsz)(list, count, stream), list, count);
}

}  // extern "C"
}  // namespace stoker::shim
