#include "platform/gpu/helper_main.h"

#include <poll.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <mutex>
#include <thread>

#include "platform/gpu/errands.h"
#include "platform/gpu/mig.h"
#include "platform/gpu/probe.h"
#include "platform/gpu/survey.h"
#include "platform/gpu/telemetry.h"
#include "platform/gpu/topology.h"

namespace stoker {
namespace {

using namespace helper;  // NOLINT(google-build-using-namespace)

constexpr int kSocket = 3;
constexpr unsigned kEventWaitMs = 5000;
constexpr Duration kPauseAfterEventError = 1s;
constexpr unsigned kNoInstance = ~0U;
constexpr int kUnknownErrorsForLoss = 5;  // samples in a row

void send(const Reply& reply) {
  static std::mutex one_line_at_a_time;
  const std::scoped_lock lock(one_line_at_a_time);
  if (!write_all(kSocket, to_json(reply) + "\n")) {
    _exit(0);
  }
}

// On a thread of its own, since the main one may be stuck in the driver. No library's clean-up runs either.
[[noreturn]] void exit_with_agent() {
  pollfd socket{kSocket, POLLRDHUP, 0};
  TEMP_FAILURE_RETRY(poll(&socket, 1, -1));
  _exit(0);
}

std::string receive(std::string& buffered) {
  while (!buffered.contains('\n')) {
    std::array<char, 4096> chunk{};
    const ssize_t count = TEMP_FAILURE_RETRY(read(kSocket, chunk.data(), chunk.size()));
    if (count <= 0) {
      _exit(0);
    }
    buffered.append(chunk.data(), static_cast<std::size_t>(count));
  }
  std::string line = buffered.substr(0, buffered.find('\n'));
  buffered.erase(0, line.size() + 1);
  return line;
}

// Lives until the process exits.
class Session {
 public:
  explicit Session(Brief brief) : brief_(std::move(brief)) {}

  Result<Reply> answer(const Survey& /*request*/) {
    TRY(start());
    return nvml_ ? TRY(survey_driver(*nvml_, brief_)) : Surveyed{};
  }

  Result<Reply> answer(Wire request) {
    const Nvml nvml = TRY(library());
    discover_topology(nvml, brief_.pci_devices, request.gpus);
    return Described{std::move(request.gpus)};
  }

  Result<Reply> answer(const Describe& /*request*/) {
    nvml::Device* found = TRY(device());
    NodeGpu gpu = TRY(describe_gpu(*nvml_, found, brief_));
    return Described{{std::move(gpu)}};
  }

  // Many drivers say only "unknown error" of a GPU that has fallen off the bus.
  Result<Reply> answer(const Sample& /*request*/) {
    const Result<GpuSample> taken = sample();
    const bool is_unknown = !taken && taken.error().code == ErrorCode::Internal;
    unknown_errors_ = is_unknown ? std::min(unknown_errors_ + 1, kUnknownErrorsForLoss) : 0;
    if (unknown_errors_ == kUnknownErrorsForLoss || (!taken && taken.error().code == ErrorCode::NotFound)) {
      return Sampled{lost_sample(brief_.uuid)};
    }
    return taken ? Result<Reply>(Sampled{*taken}) : Failure(taken.error());
  }

  Result<Reply> answer(const List& /*request*/) { return Listed{TRY(TRY(mig()).list())}; }

  Result<Reply> answer(const Cut& request) {
    CutSlice cut = TRY(TRY(mig()).cut(request.slice));
    return Listed{{std::move(cut)}};
  }

  Result<Reply> answer(const Destroy& request) {
    TRY(TRY(mig()).destroy(request.slice));
    return Done{};
  }

  Result<Reply> answer(const SetMigMode& request) {
    TRY(TRY(mig()).set_mode(request.on));
    return Done{};
  }

  Result<Reply> answer(const Diagnose& /*request*/) const {
    send(Started{});
    TRY(errand::diagnose(brief_.cuda_library, brief_.uuid));
    return Done{};
  }

  Result<Reply> answer(const Scrub& /*request*/) const {
    send(Started{});
    return Scrubbed{TRY(errand::scrub(brief_.cuda_library, brief_.uuid))};
  }

 private:
  // What failed is tried again at the next request.
  Result<> start() {
    if (!nvml_) {
      nvml_ = TRY(start_nvml(brief_));
      if (nvml_ && brief_.index < 0) {
        send(Started{});
      }
    }
    return {};
  }

  Result<Nvml> library() {
    TRY(start());
    if (!nvml_) {
      return fail(ErrorCode::Unavailable, "the NVIDIA driver is gone; check that `nvidia-smi` works");
    }
    return *nvml_;
  }

  // Part of a GPU's helper's start: without persistence mode, asking for a GPU's handle is what wakes it.
  Result<nvml::Device*> device() {
    if (device_ == nullptr) {
      device_ = TRY(TRY(library()).find(brief_.index, brief_.uuid));
      send(Started{});
    }
    return device_;
  }

  Result<GpuSample> sample() {
    nvml::Device* found = TRY(device());
    if (!telemetry_) {
      telemetry_.emplace(*nvml_, found, brief_.uuid);
    }
    listening_ = listening_ || listen_for_xids();
    return telemetry_->sample();
  }

  Result<Mig> mig() {
    nvml::Device* found = TRY(device());
    return Mig(*nvml_, found, brief_);
  }

  bool listen_for_xids() {
    nvml::EventSet* events = nullptr;
    if (CALL_NVML(*nvml_, nvmlEventSetCreate, &events) != nvml::Status::Success) {
      return false;
    }
    if (CALL_NVML(*nvml_, nvmlDeviceRegisterEvents, device_, nvml::kXidEvents, events) !=
        nvml::Status::Success) {
      CALL_NVML(*nvml_, nvmlEventSetFree, events);
      return false;
    }
    std::thread([this, events] { forward_xids(events); }).detach();
    return true;
  }

  [[noreturn]] void forward_xids(nvml::EventSet* events) const {
    for (;;) {
      nvml::Event event{};
      const nvml::Status status = CALL_NVML(*nvml_, nvmlEventSetWait_v2, events, &event, kEventWaitMs);
      if (status == nvml::Status::Success && event.type == nvml::kXidEvents) {
        XidEvent xid{brief_.uuid, static_cast<int>(event.data)};
        if (event.gpu_instance != kNoInstance) {
          xid.slice = Mig(*nvml_, device_, brief_).slice_with_id(event.gpu_instance);
        }
        send(xid);
      } else if (status != nvml::Status::Timeout) {
        std::this_thread::sleep_for(kPauseAfterEventError);
      }
    }
  }

  Brief brief_;
  std::optional<Nvml> nvml_;
  nvml::Device* device_ = nullptr;
  std::optional<Telemetry> telemetry_;
  bool listening_ = false;
  int unknown_errors_ = 0;
};

[[noreturn]] void serve(Brief brief) {
  prctl(PR_SET_NAME, "stoker-gpu");
  std::thread(exit_with_agent).detach();
  Session session(std::move(brief));
  std::string buffered;
  const auto answer = [&](const std::string& line) -> Result<Reply> {
    return std::visit([&](const auto& request) { return session.answer(request); },
                      TRY(from_json<Request>(line)));
  };
  for (;;) {
    const Result<Reply> reply = answer(receive(buffered));
    send(reply ? *reply : Failed{reply.error()});
  }
}

}  // namespace

Result<> run_gpu_helper(std::span<const std::string> arguments) {
  if (arguments.size() == 2 && arguments.front() == "serve") {
    serve(TRY(from_json<Brief>(arguments.back())));
  }
  return write_all(STDOUT_FILENO, TRY(probe_gpus(arguments)) + "\n");
}

}  // namespace stoker
