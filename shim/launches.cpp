// Kernels, and the calls that say when a stream may not be touched. Graphs are launched in graphs.cpp.

#include <algorithm>

#include "shim/pacer.h"

namespace stoker::shim {
namespace {

template <typename Launch, typename... Arguments>
Status launch(Stream stream, Launch real, Arguments... arguments) {
  return paced(stream, Work::Kernel, [&] { return real(arguments...); });
}

// It waits for each GPU's turn, and then launches on all at once.
Status launch_on_each(DeviceLaunch* list, unsigned count, unsigned flags, unsigned admitted) {
  if (list == nullptr || admitted >= std::min<unsigned>(count, kMaxDevices)) {
    return REAL(cuLaunchCooperativeKernelMultiDevice)(list, count, flags);
  }
  return launch(or_legacy(list[admitted].stream), launch_on_each, list, count, flags, admitted + 1);
}

template <typename Begin, typename... Arguments>
Status begin_capture(Begin real, Arguments... arguments) {
  announce_capture();
  const Status status = real(arguments...);
  if (!ok(status)) {
    withdraw_capture();
  }
  return status;
}

bool is_in_capture(Stream stream) {
  int state = kNotCapturing;
  return ok(REAL(cuStreamIsCapturing)(stream, &state)) && state != kNotCapturing;
}

// A call that fails may have ended the capture or not.
template <typename End>
Status end_capture(Stream stream, End real) {
  const bool was_capturing = is_in_capture(stream);
  const Status status = real();
  if (ok(status) || (was_capturing && !is_in_capture(stream))) {
    withdraw_capture();
  }
  return status;
}

}  // namespace

extern "C" {

#define STOKER_SHAPE_PARAMETERS                                                                            \
  unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y, unsigned block_z, \
      unsigned shared
#define STOKER_SHAPE grid_x, grid_y, grid_z, block_x, block_y, block_z, shared

Status cuLaunchKernel(Function kernel, STOKER_SHAPE_PARAMETERS, Stream stream, void** arguments,
                      void** extra) {
  return launch(or_legacy(stream), REAL(cuLaunchKernel), kernel, STOKER_SHAPE, stream, arguments, extra);
}

Status cuLaunchKernel_ptsz(Function kernel, STOKER_SHAPE_PARAMETERS, Stream stream, void** arguments,
                           void** extra) {
  return launch(or_per_thread(stream), REAL(cuLaunchKernel_ptsz), kernel, STOKER_SHAPE, stream, arguments,
                extra);
}

Status cuLaunchCooperativeKernel(Function kernel, STOKER_SHAPE_PARAMETERS, Stream stream, void** arguments) {
  return launch(or_legacy(stream), REAL(cuLaunchCooperativeKernel), kernel, STOKER_SHAPE, stream, arguments);
}

Status cuLaunchCooperativeKernel_ptsz(Function kernel, STOKER_SHAPE_PARAMETERS, Stream stream,
                                      void** arguments) {
  return launch(or_per_thread(stream), REAL(cuLaunchCooperativeKernel_ptsz), kernel, STOKER_SHAPE, stream,
                arguments);
}

Status cuLaunchKernelEx(const LaunchConfig* config, Function kernel, void** arguments, void** extra) {
  Stream stream = or_legacy(config == nullptr ? nullptr : config->stream);
  return launch(stream, REAL(cuLaunchKernelEx), config, kernel, arguments, extra);
}

Status cuLaunchKernelEx_ptsz(const LaunchConfig* config, Function kernel, void** arguments, void** extra) {
  Stream stream = or_per_thread(config == nullptr ? nullptr : config->stream);
  return launch(stream, REAL(cuLaunchKernelEx_ptsz), config, kernel, arguments, extra);
}

Status cuLaunchCooperativeKernelMultiDevice(DeviceLaunch* list, unsigned count, unsigned flags) {
  return launch_on_each(list, count, flags, 0);
}

Status cuLaunch(Function kernel) {
  return launch(or_legacy(nullptr), REAL(cuLaunch), kernel);
}

Status cuLaunchGrid(Function kernel, int width, int height) {
  return launch(or_legacy(nullptr), REAL(cuLaunchGrid), kernel, width, height);
}

Status cuLaunchGridAsync(Function kernel, int width, int height, Stream stream) {
  return launch(or_legacy(stream), REAL(cuLaunchGridAsync), kernel, width, height, stream);
}

Status cuStreamBeginCapture(Stream stream) {
  return begin_capture(REAL(cuStreamBeginCapture), stream);
}

Status cuStreamBeginCapture_ptsz(Stream stream) {
  return begin_capture(REAL(cuStreamBeginCapture_ptsz), stream);
}

Status cuStreamBeginCapture_v2(Stream stream, int mode) {
  return begin_capture(REAL(cuStreamBeginCapture_v2), stream, mode);
}

Status cuStreamBeginCapture_v2_ptsz(Stream stream, int mode) {
  return begin_capture(REAL(cuStreamBeginCapture_v2_ptsz), stream, mode);
}

Status cuStreamBeginCaptureToGraph(Stream stream, Graph graph, const GraphNode* after, const void* edges,
                                   std::size_t count, int mode) {
  return begin_capture(REAL(cuStreamBeginCaptureToGraph), stream, graph, after, edges, count, mode);
}

Status cuStreamBeginCaptureToGraph_ptsz(Stream stream, Graph graph, const GraphNode* after, const void* edges,
                                        std::size_t count, int mode) {
  return begin_capture(REAL(cuStreamBeginCaptureToGraph_ptsz), stream, graph, after, edges, count, mode);
}

Status cuStreamEndCapture(Stream stream, Graph* graph) {
  return end_capture(or_legacy(stream), [&] { return REAL(cuStreamEndCapture)(stream, graph); });
}

Status cuStreamEndCapture_ptsz(Stream stream, Graph* graph) {
  return end_capture(or_per_thread(stream), [&] { return REAL(cuStreamEndCapture_ptsz)(stream, graph); });
}

Status cuStreamDestroy(Stream stream) {
  before_destroying(stream);
  return REAL(cuStreamDestroy)(stream);
}

Status cuStreamDestroy_v2(Stream stream) {
  before_destroying(stream);
  return REAL(cuStreamDestroy_v2)(stream);
}

}  // extern "C"
}  // namespace stoker::shim
