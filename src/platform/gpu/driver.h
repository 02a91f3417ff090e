#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/model/gpu_health.h"
#include "platform/gpu/discovery.h"
#include "platform/os/event_loop.h"

namespace stoker {

// The node's GPUs, real or simulated. Real ones are reached through helper processes, so no call blocks, and
// each has a deadline after which it fails with Timeout. A callback runs once, later, on the loop, and never
// after this object is gone. GPUs are named by UUID.
class GpuDriver {
 public:
  template <typename T = void>
  using Done = std::move_only_function<void(Result<T>)>;

  // Destroying it cancels the work, whose callback then runs with a failure once it has let go of the GPU.
  class Errand {
   public:
    virtual ~Errand() = default;
  };

  static std::unique_ptr<GpuDriver> open(EventLoop& loop, const GpuInventory& inventory,
                                         std::function<void(const XidEvent&)> on_xid);
  virtual ~GpuDriver() = default;

  // A GPU that is slow to answer is left out, and does not delay the others. It fails only if none answers.
  // The processes of errands are not listed.
  virtual void sample(Done<std::vector<GpuSample>> done) = 0;

  // `device` is a GPU or a slice. A diagnostic takes about a second. An errand fails with Internal if the
  // hardware gave a wrong answer or an error, or its process cannot be ended; with Conflict if the GPU is
  // only busy; and with another code if it could not be tried.
  [[nodiscard]] virtual std::unique_ptr<Errand> diagnose(const std::string& device, Done<> done) = 0;
  // Overwrites its free memory, and says how much that was.
  [[nodiscard]] virtual std::unique_ptr<Errand> scrub(const std::string& device, Done<Bytes> done) = 0;

  virtual void list_slices(const std::string& gpu, Done<std::vector<CutSlice>> done) = 0;
  virtual void cut(const std::string& gpu, const Slice& slice, Done<CutSlice> done) = 0;
  // This and the next cancel the errands that are in their way, and fail with Conflict if a process is.
  virtual void destroy(const std::string& gpu, const Slice& slice, Done<> done) = 0;
  // Answers with the GPU as it now is: its mode, its profiles and its device may all have changed. A failure
  // leaves no mode pending.
  virtual void set_mig_mode(const std::string& gpu, bool on, Done<NodeGpu> done) = 0;
  virtual void describe(const std::string& gpu, Done<NodeGpu> done) = 0;

  virtual Result<> inject(const InjectGpuFault& fault) = 0;
};

}  // namespace stoker
