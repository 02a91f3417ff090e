// Streams, events, launches and graphs.

#include <algorithm>
#include <thread>

#include "cuda_exports.h"

namespace {

// The daemon sets the lowest bit in the handle of the one kernel whose parameter is its duration.
std::uint64_t duration_of(CUfunction function, void* const* parameters) {
  const bool has_one = (reinterpret_cast<std::uintptr_t>(function) & 1) != 0 && parameters != nullptr;
  return has_one ? *static_cast<const std::uint64_t*>(parameters[0]) : 0;
}

CUresult call_later(fake::Reply reply, CUhostFn function, void* data) {
  CUevent event = nullptr;
  if (reply.into(&event).status == 0) {
    std::thread([=] {
      cuEventSynchronize(event);
      cuEventDestroy_v2(event);
      function(data);
    }).detach();
  }
  return reply;
}

template <typename Kernel>
CUresult add_kernel(CUgraphNode* node, CUgraph graph, const Kernel& kernel) {
  return fake::ask("cuGraphAddKernelNode", graph, kernel.func, duration_of(kernel.func, kernel.kernelParams))
      .into(node);
}

CUresult add_node(CUgraphNode* node, CUgraph graph, CUgraphNodeParams* wanted) {
  if (wanted->type == CU_GRAPH_NODE_TYPE_MEM_ALLOC) {
    return fake::ask("cuGraphAddMemAllocNode", graph, wanted->alloc.bytesize).into(node, &wanted->alloc.dptr);
  }
  if (wanted->type == CU_GRAPH_NODE_TYPE_MEM_FREE) {
    return fake::ask("cuGraphAddMemFreeNode", graph, wanted->free.dptr).into(node);
  }
  return wanted->type == CU_GRAPH_NODE_TYPE_KERNEL ? add_kernel(node, graph, wanted->kernel)
                                                   : CUDA_ERROR_NOT_SUPPORTED;
}

CUresult instantiate(const char* name, CUgraphExec* executable, CUgraph graph,
                     const CUDA_GRAPH_INSTANTIATE_PARAMS& wanted) {
  const CUresult status = fake::ask(name, graph, wanted.flags).into(executable);
  const bool uploads = status == CUDA_SUCCESS && (wanted.flags & CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD) != 0;
  return uploads ? cuGraphUpload(*executable, wanted.hUploadStream) : status;
}

}  // namespace

CUresult cuStreamCreate(CUstream* stream, unsigned) { return ASK().into(stream); }
CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned, int) { return ASK().into(stream); }
TWINS(cuStreamDestroy, _v2, (CUstream stream), ASK(stream))
TWINS(cuStreamSynchronize, _ptsz, (CUstream stream), ASK(stream))
TWINS(cuStreamQuery, _ptsz, (CUstream stream), ASK(stream))
TWINS(cuStreamGetCtx, _ptsz, (CUstream stream, CUcontext* context), ASK(stream).into(context))
TWINS(cuStreamGetDevice, _ptsz, (CUstream stream, CUdevice* device), ASK(stream).into(device))
TWINS(cuStreamGetId, _ptsz, (CUstream stream, unsigned long long* id), ASK(stream).into(id))
TWINS(cuStreamWaitEvent, _ptsz, (CUstream stream, CUevent event, unsigned), ASK(stream, event))
TWINS(cuStreamBeginCapture, _ptsz, (CUstream stream), ASK(stream))
TWINS(cuStreamBeginCapture_v2, _ptsz, (CUstream stream, CUstreamCaptureMode mode), ASK(stream, mode))
TWINS(cuStreamBeginCaptureToGraph, _ptsz,
      (CUstream stream, CUgraph graph, const CUgraphNode*, const CUgraphEdgeData*, size_t,
       CUstreamCaptureMode mode),
      ASK(stream, graph, mode))
TWINS(cuStreamEndCapture, _ptsz, (CUstream stream, CUgraph* graph), ASK(stream).into(graph))
TWINS(cuStreamIsCapturing, _ptsz, (CUstream stream, CUstreamCaptureStatus* status), ASK(stream).into(status))
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) { return ASK(*mode).into(mode); }

CUresult cuEventCreate(CUevent* event, unsigned flags) { return ASK(flags).into(event); }
TWINS(cuEventDestroy, _v2, (CUevent event), ASK(event))
TWINS(cuEventRecord, _ptsz, (CUevent event, CUstream stream), ASK(event, stream))
TWINS(cuEventRecordWithFlags, _ptsz, (CUevent event, CUstream stream, unsigned), ASK(event, stream))
CUresult cuEventQuery(CUevent event) { return ASK(event); }
CUresult cuEventSynchronize(CUevent event) { return ASK(event); }
TWINS(cuEventElapsedTime, _v2, (float* milliseconds, CUevent start, CUevent end),
      ASK(start, end).into(milliseconds))

TWINS(cuLaunchKernel, _ptsz,
      (CUfunction function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
       CUstream stream, void** parameters, void**),
      ASK(function, stream, duration_of(function, parameters)))
TWINS(cuLaunchCooperativeKernel, _ptsz,
      (CUfunction function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
       CUstream stream, void** parameters),
      ASK(function, stream, duration_of(function, parameters)))
TWINS(cuLaunchKernelEx, _ptsz, (const CUlaunchConfig* config, CUfunction function, void** parameters, void**),
      ASK(function, config->hStream, duration_of(function, parameters)))
CUresult cuLaunchCooperativeKernelMultiDevice(CUDA_LAUNCH_PARAMS* launches, unsigned count, unsigned) {
  CUresult status = CUDA_SUCCESS;
  for (const CUDA_LAUNCH_PARAMS* each = launches; status == CUDA_SUCCESS && each != launches + count;
       ++each) {
    status = ASK(each->function, each->hStream, duration_of(each->function, each->kernelParams));
  }
  return status;
}
CUresult cuParamSetv(CUfunction function, int, void* value, unsigned) {
  return ASK(function, duration_of(function, &value));
}
CUresult cuLaunch(CUfunction function) { return ASK(function); }
CUresult cuLaunchGrid(CUfunction function, int, int) { return ASK(function); }
CUresult cuLaunchGridAsync(CUfunction function, int, int, CUstream stream) { return ASK(function, stream); }
TWINS(cuLaunchHostFunc, _ptsz, (CUstream stream, CUhostFn function, void* data),
      call_later(ASK(stream), function, data))

CUresult cuGraphCreate(CUgraph* graph, unsigned) { return ASK().into(graph); }
CUresult cuGraphDestroy(CUgraph graph) { return ASK(graph); }
CUresult cuGraphAddKernelNode(CUgraphNode* node, CUgraph graph, const CUgraphNode*, size_t,
                              const CUDA_KERNEL_NODE_PARAMS_v1* kernel) {
  return add_kernel(node, graph, *kernel);
}
CUresult cuGraphAddKernelNode_v2(CUgraphNode* node, CUgraph graph, const CUgraphNode*, size_t,
                                 const CUDA_KERNEL_NODE_PARAMS* kernel) {
  return add_kernel(node, graph, *kernel);
}
CUresult cuGraphAddMemAllocNode(CUgraphNode* node, CUgraph graph, const CUgraphNode*, size_t,
                                CUDA_MEM_ALLOC_NODE_PARAMS* wanted) {
  return ASK(graph, wanted->bytesize).into(node, &wanted->dptr);
}
CUresult cuGraphAddMemFreeNode(CUgraphNode* node, CUgraph graph, const CUgraphNode*, size_t,
                               CUdeviceptr address) {
  return ASK(graph, address).into(node);
}
CUresult cuGraphAddChildGraphNode(CUgraphNode* node, CUgraph graph, const CUgraphNode*, size_t,
                                  CUgraph child) {
  return ASK(graph, child).into(node);
}
CUresult cuGraphChildGraphNodeGetGraph(CUgraphNode node, CUgraph* child) { return ASK(node).into(child); }
CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType* type) { return ASK(node).into(type); }
CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode* nodes, size_t* count) {
  const size_t room = nodes != nullptr ? *count : 0;
  fake::Reply reply = ASK(graph).into(count);
  if (nodes != nullptr) {
    *count = std::min(*count, room);
    std::for_each_n(nodes, *count, [&](CUgraphNode& node) { reply.into(&node); });
  }
  return reply;
}
CUresult cuGraphMemAllocNodeGetParams(CUgraphNode node, CUDA_MEM_ALLOC_NODE_PARAMS* found) {
  *found = {};
  found->poolProps.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
  found->poolProps.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  return ASK(node).into(&found->dptr, &found->bytesize, &found->poolProps.location.id);
}
CUresult cuGraphAddNode(CUgraphNode* node, CUgraph graph, const CUgraphNode*, size_t,
                        CUgraphNodeParams* wanted) {
  return add_node(node, graph, wanted);
}
CUresult cuGraphAddNode_v2(CUgraphNode* node, CUgraph graph, const CUgraphNode*, const CUgraphEdgeData*,
                           size_t, CUgraphNodeParams* wanted) {
  return add_node(node, graph, wanted);
}
TWINS(cuGraphInstantiate, _v2, (CUgraphExec * executable, CUgraph graph, CUgraphNode*, char*, size_t),
      ASK(graph).into(executable))
CUresult cuGraphInstantiateWithFlags(CUgraphExec* executable, CUgraph graph, unsigned long long flags) {
  return ASK(graph, flags).into(executable);
}
TWINS(cuGraphInstantiateWithParams, _ptsz,
      (CUgraphExec * executable, CUgraph graph, CUDA_GRAPH_INSTANTIATE_PARAMS* wanted),
      instantiate(__func__, executable, graph, *wanted))
TWINS(cuGraphUpload, _ptsz, (CUgraphExec executable, CUstream stream), ASK(executable, stream))
TWINS(cuGraphLaunch, _ptsz, (CUgraphExec executable, CUstream stream), ASK(executable, stream))
CUresult cuGraphExecDestroy(CUgraphExec executable) { return ASK(executable); }
CUresult cuDeviceGraphMemTrim(CUdevice device) { return ASK(device); }
CUresult cuDeviceGetGraphMemAttribute(CUdevice device, CUgraphMem_attribute attribute, void* value) {
  return ASK(device, attribute).into(static_cast<cuuint64_t*>(value));
}
