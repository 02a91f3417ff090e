// Graphs. Their allocation nodes get memory only at an upload or a launch, from a store that each device
// keeps.

#include <algorithm>

#include "shim/books.h"
#include "shim/families.h"
#include "shim/pacer.h"

namespace stoker::shim {
namespace {

constexpr std::uint64_t kNodeEstimate = 4 * kKibibyte;  // of an executable graph's own memory
constexpr int kMaxNesting = 16;

// What an executable graph's allocation nodes cover.
struct Need {
  Need* next = nullptr;
  std::uint64_t key = 0;
  std::uint64_t nodes = 0;
  std::array<std::uint64_t, kMaxDevices> bytes{};

  bool any() const {
    return std::ranges::any_of(bytes, [](std::uint64_t size) { return size != 0; });
  }
};

struct Stores {
  void settle(Device device) {
    std::uint64_t reserved = 0;
    if (ok(REAL(cuDeviceGetGraphMemAttribute)(device, kGraphReserved, &reserved))) {
      charges[device].settle(reserved);
    }
  }

  void trim() {
    for (Device device = 0; device < kMaxDevices; ++device) {
      if (charges[device].bytes != 0) {
        REAL(cuDeviceGraphMemTrim)(device);
        settle(device);
      }
    }
  }

  Mutex mutex;
  std::array<Charge, kMaxDevices> charges;
  Table<Need, 8> needs;  // of the graphs that have any
};

struct Extent {
  Device device;
  Address start;
  Address end;
};

// Nodes whose lives do not overlap are given the same addresses, so what is covered twice counts once.
void add_up(Extent* extents, std::size_t count, Need& need) {
  std::sort(extents, extents + count,
            [](const Extent& left, const Extent& right) { return left.start < right.start; });
  Address covered = 0;
  for (std::size_t i = 0; i < count; ++i) {
    need.bytes[extents[i].device] += excess(extents[i].end, std::max(covered, extents[i].start));
    covered = std::max(covered, extents[i].end);
  }
}

// False if there is no memory to do it with.
bool survey(Graph graph, Need& need, int depth) {
  std::size_t count = 0;
  if (depth > kMaxNesting || !ok(REAL(cuGraphGetNodes)(graph, nullptr, &count)) || count == 0) {
    return true;
  }
  auto* nodes = static_cast<GraphNode*>(std::calloc(count, sizeof(GraphNode)));
  auto* extents = static_cast<Extent*>(std::calloc(count, sizeof(Extent)));
  bool whole = nodes != nullptr && extents != nullptr;
  if (whole && ok(REAL(cuGraphGetNodes)(graph, nodes, &count))) {
    need.nodes += count;
    std::size_t found = 0;
    for (std::size_t i = 0; i < count; ++i) {
      int type = 0;
      Graph child = nullptr;
      AllocationNode node{};
      REAL(cuGraphNodeGetType)(nodes[i], &type);
      if (type == kChildGraphNode && ok(REAL(cuGraphChildGraphNodeGetGraph)(nodes[i], &child))) {
        whole = survey(child, need, depth + 1) && whole;
      } else if (type == kAllocationNode && ok(REAL(cuGraphMemAllocNodeGetParams)(nodes[i], &node)) &&
                 node.pool.location.type == kOnDevice && node.pool.location.id < kMaxDevices) {
        extents[found++] = {node.pool.location.id, node.address, node.address + node.size};
      }
    }
    add_up(extents, found, need);
  }
  std::free(static_cast<void*>(nodes));
  std::free(extents);
  return whole;
}

// Has `upload` map the graph's memory, with as much reserved beforehand as it must at least add. Graphs share
// the store, so the rest is known only afterwards, and is given back if it is too much.
template <typename Upload>
Status try_backing(Stores& stores, const Need& need, Upload upload) {
  bool fits = true;
  for (Device device = 0; device < kMaxDevices && fits; ++device) {
    if (need.bytes[device] != 0) {
      stores.charges[device].gpu = per_process<Share>().gpu_of(device);
      fits = stores.charges[device].grow_to(need.bytes[device]);
    }
  }
  const Status status = fits ? upload() : Status::OutOfMemory;
  for (Device device = 0; device < kMaxDevices; ++device) {
    std::uint64_t reserved = 0;
    if (need.bytes[device] != 0 &&
        ok(REAL(cuDeviceGetGraphMemAttribute)(device, kGraphReserved, &reserved))) {
      fits = stores.charges[device].grow_to(reserved) && fits;
      stores.charges[device].settle(reserved);
    }
  }
  return fits ? status : Status::OutOfMemory;
}

Status back(const Need& need, GraphExec graph, Stream stream) {
  auto& stores = per_process<Stores>();
  const RelaxedCapture relaxed;
  Status status = Status::OutOfMemory;
  for (int tries = 0; tries < 2 && status == Status::OutOfMemory; ++tries) {
    {
      const Lock lock(stores.mutex);
      status = try_backing(stores, need, [&] { return REAL(cuGraphUpload)(graph, stream); });
    }
    if (status == Status::OutOfMemory) {
      REAL(cuStreamSynchronize)(stream);  // the store keeps whatever is still to be used
      trim_pools();
      trim_graph_memory();
    }
  }
  return status;
}

void settle_for(const Need& need) {
  auto& stores = per_process<Stores>();
  const Lock lock(stores.mutex);
  const RelaxedCapture relaxed;
  for (Device device = 0; device < kMaxDevices; ++device) {
    if (need.bytes[device] != 0) {
      stores.charges[device].gpu = per_process<Share>().gpu_of(device);
      stores.settle(device);
    }
  }
}

// The entry lasts as long as the graph, which its program may not destroy during a call on it.
const Need* need_of(GraphExec graph) {
  auto& stores = per_process<Stores>();
  const Lock lock(stores.mutex);
  return stores.needs.find(key_of(graph));
}

void replace_need(GraphExec graph, Need* need) {
  auto& stores = per_process<Stores>();
  const Lock lock(stores.mutex);
  std::free(stores.needs.take(key_of(graph)));
  if (need != nullptr) {
    need->key = key_of(graph);
    stores.needs.put(need);
  }
}

template <typename Use>
Status with_memory(GraphExec graph, Stream stream, Use use) {
  const Need* need = need_of(graph);
  if (need == nullptr || is_capturing(stream)) {
    return use();
  }
  // The upload is the shim's own idea, so any other objection to it is for the program's call to raise.
  if (back(*need, graph, stream) == Status::OutOfMemory) {
    return Status::OutOfMemory;
  }
  const Status status = use();
  settle_for(*need);
  return status;
}

template <typename Launch>
Status launch(GraphExec graph, Stream stream, Launch real) {
  return with_memory(graph, stream, [&] { return paced(stream, Work::Graph, [&] { return real(); }); });
}

template <typename Instantiate, typename... Rest>
Status instantiate(Instantiate real, GraphExec* made, Graph graph, Rest... rest) {
  Place place;
  if (Share::find() == nullptr || made == nullptr || !ok(find_charged_place(place))) {
    return real(made, graph, rest...);
  }
  Need* need = make(Need{});
  Status status = Status::OutOfMemory;
  if (need != nullptr && survey(graph, *need, 0)) {
    status = acquire(Kind::Graph, place, need->nodes * kNodeEstimate, [&](Holding& holding) {
      const Status answer = real(made, graph, rest...);
      holding.key = key_of(*made);
      return answer;
    });
  }
  if (ok(status) && need->any()) {
    replace_need(*made, need);
    return status;
  }
  if (ok(status)) {
    replace_need(*made, nullptr);
  }
  std::free(need);
  return status;
}

// It may ask for an upload too, which is done apart so that it can be refused.
template <typename Instantiate>
Status instantiate_with(Instantiate real, GraphExec* made, Graph graph, Instantiation* options,
                        Stream (*named)(Stream)) {
  if (Share::find() == nullptr || options == nullptr || (options->flags & kAlsoUpload) == 0) {
    return instantiate(real, made, graph, options);
  }
  options->flags &= ~kAlsoUpload;
  Status status = instantiate(real, made, graph, options);
  options->flags |= kAlsoUpload;
  if (ok(status)) {
    status = cuGraphUpload(*made, named(options->stream));
    if (!ok(status)) {
      cuGraphExecDestroy(*made);
      options->result = kNotInstantiated;
    }
  }
  return status;
}

}  // namespace

void trim_graph_memory() {
  auto& stores = per_process<Stores>();
  const Lock lock(stores.mutex);
  const RelaxedCapture relaxed;
  stores.trim();
}

extern "C" {

Status cuGraphInstantiate(GraphExec* made, Graph graph, GraphNode* faulty, char* log, std::size_t size) {
  return instantiate(REAL(cuGraphInstantiate), made, graph, faulty, log, size);
}

Status cuGraphInstantiate_v2(GraphExec* made, Graph graph, GraphNode* faulty, char* log, std::size_t size) {
  return instantiate(REAL(cuGraphInstantiate_v2), made, graph, faulty, log, size);
}

Status cuGraphInstantiateWithFlags(GraphExec* made, Graph graph, unsigned long long flags) {
  return instantiate(REAL(cuGraphInstantiateWithFlags), made, graph, flags);
}

Status cuGraphInstantiateWithParams(GraphExec* made, Graph graph, Instantiation* options) {
  return instantiate_with(REAL(cuGraphInstantiateWithParams), made, graph, options, or_legacy);
}

Status cuGraphInstantiateWithParams_ptsz(GraphExec* made, Graph graph, Instantiation* options) {
  return instantiate_with(REAL(cuGraphInstantiateWithParams_ptsz), made, graph, options, or_per_thread);
}

Status cuGraphExecDestroy(GraphExec graph) {
  replace_need(graph, nullptr);
  return release(Kind::Graph, key_of(graph), [&] { return REAL(cuGraphExecDestroy)(graph); });
}

Status cuGraphUpload(GraphExec graph, Stream stream) {
  return with_memory(graph, or_legacy(stream), [&] { return REAL(cuGraphUpload)(graph, stream); });
}

Status cuGraphUpload_ptsz(GraphExec graph, Stream stream) {
  return with_memory(graph, or_per_thread(stream), [&] { return REAL(cuGraphUpload_ptsz)(graph, stream); });
}

Status cuGraphLaunch(GraphExec graph, Stream stream) {
  return launch(graph, or_legacy(stream), [&] { return REAL(cuGraphLaunch)(graph, stream); });
}

Status cuGraphLaunch_ptsz(GraphExec graph, Stream stream) {
  return launch(graph, or_per_thread(stream), [&] { return REAL(cuGraphLaunch_ptsz)(graph, stream); });
}

Status cuDeviceGraphMemTrim(Device device) {
  auto& stores = per_process<Stores>();
  const Lock lock(stores.mutex);
  const Status status = REAL(cuDeviceGraphMemTrim)(device);
  if (ok(status) && device < kMaxDevices && stores.charges[device].bytes != 0) {
    stores.settle(device);
  }
  return status;
}

}  // extern "C"
}  // namespace stoker::shim
