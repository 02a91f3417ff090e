#include "platform/gpu/checkpoint.h"

#include <dlfcn.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <map>
#include <thread>
#include <vector>

#include "base/text.h"
#include "base/unit_text.h"
#include "platform/gpu/checkpoint_api.h"
#include "platform/os/clock.h"
#include "platform/os/file.h"

// Keep a function's name and its type from drifting apart.
#define CALL_CUDA(function, ...) \
  call<decltype(function)>(cuda_library(), #function, Status::NotFound __VA_OPT__(, ) __VA_ARGS__)
#define CALL_NVML(function, ...) \
  call<decltype(function)>(nvml_library(), #function, NvmlStatus::NotSupported __VA_OPT__(, ) __VA_ARGS__)

namespace stoker::checkpoint {
namespace {

// For queued work to finish. A replica with no call should have none.
constexpr std::chrono::milliseconds kLockPatience = 10s;
// For NVML to stop listing a process whose memory has been saved.
constexpr Duration kReleasePatience = 2s;
constexpr Duration kReleaseLook = 20ms;
constexpr unsigned kMaxGpuProcesses = 4096;

using Pids = std::vector<int>;

void* cuda_library() {
  static void* const library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
  return library;
}

void* nvml_library() {
  static void* const library = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL);
  return library;
}

template <typename Function, typename Answer, typename... Args>
Answer call(void* library, const char* name, Answer if_missing, Args... args) {
  auto* function = library != nullptr ? reinterpret_cast<Function*>(dlsym(library, name)) : nullptr;
  return function != nullptr ? function(args...) : if_missing;
}

void say(std::string_view word, std::string_view value = {}) {
  std::ignore = write_all(STDOUT_FILENO, fmt::format("{}{}{}\n", word, value.empty() ? "" : " ", value));
}

std::string_view next_step(Status status) {
  switch (status) {
    case Status::NotSupported:
      return "The driver cannot save managed memory, memory shared between processes, NCCL or MPS. Do "
             "without them, or turn `park` off";
    case Status::NotReady:
      return "It keeps its GPU busy between calls. Let that work end, or turn `park` off";
    case Status::OutOfMemory:
      return "See what holds the memory with `stoker gpu list`";
    default:
      return "Look for the cause in the node's `dmesg`, or turn `park` off";
  }
}

Result<> check(Status status, std::string_view action) {
  if (status == Status::Success) {
    return {};
  }
  if (status == Status::NotFound) {
    return fail(ErrorCode::Unavailable,
                "the node's NVIDIA driver has no checkpoint API. Install driver 570 or later");
  }
  const char* text = nullptr;
  CALL_CUDA(cuGetErrorString, status, &text);
  return fail(ErrorCode::Unavailable, "the driver could not {}: {} (CUDA error {}). {}", action,
              text != nullptr ? text : "unknown error", static_cast<int>(status), next_step(status));
}

// It makes no context, so this process holds no GPU memory.
Result<> start_cuda() {
  return check(CALL_CUDA(cuInit, 0U), "start");
}

Result<NvmlDevice*> find_gpu(const std::string& uuid) {
  NvmlDevice* device = nullptr;
  NvmlStatus status = CALL_NVML(nvmlInit_v2);
  if (status == NvmlStatus::Success) {
    status = CALL_NVML(nvmlDeviceGetHandleByUUID, uuid.c_str(), &device);
  }
  if (status != NvmlStatus::Success) {
    return fail(ErrorCode::Unavailable,
                "the driver cannot find {} (NVML error {}). Run `stoker doctor` there", uuid,
                static_cast<int>(status));
  }
  return device;
}

// What NVML lists, which may be nothing: in a container, it may know the processes by other pids.
std::map<int, unsigned long long> memory_on(NvmlDevice* gpu, const Pids& pids) {
  std::map<int, unsigned long long> found;
  std::vector<NvmlProcess> list(kMaxGpuProcesses);
  unsigned count = kMaxGpuProcesses;
  const auto take = [&](NvmlStatus status) {
    for (const NvmlProcess& process : std::span(list).first(status == NvmlStatus::Success ? count : 0)) {
      if (std::ranges::count(pids, static_cast<int>(process.pid)) > 0) {
        found.emplace(static_cast<int>(process.pid), process.memory);
      }
    }
    count = kMaxGpuProcesses;
  };
  take(CALL_NVML(nvmlDeviceGetComputeRunningProcesses_v3, gpu, &count, list.data()));
  take(CALL_NVML(nvmlDeviceGetGraphicsRunningProcesses_v3, gpu, &count, list.data()));
  return found;
}

// Without a figure for each process, it is all that is in use on the GPU, up to what was reserved.
Bytes measure(NvmlDevice* gpu, const std::map<int, unsigned long long>& listed, Bytes most) {
  Bytes sum;
  bool exact = !listed.empty();
  for (const auto& [pid, memory] : listed) {
    exact = exact && memory != kNoFigure;
    sum += Bytes{exact ? static_cast<std::int64_t>(memory) : 0};
  }
  if (exact) {
    return sum;
  }
  NvmlMemory whole{};
  const bool known = CALL_NVML(nvmlDeviceGetMemoryInfo, gpu, &whole) == NvmlStatus::Success;
  return known ? std::min(most, Bytes{static_cast<std::int64_t>(whole.used)}) : most;
}

// False too for one that has ended. It spares a shell or a proxy the driver's questions.
bool has_loaded_cuda(int pid) {
  const Result<std::string> maps = read_file(fmt::format("/proc/{}/maps", pid));
  return maps ? maps->contains("libcuda.so") : maps.error().code == ErrorCode::TooLarge;
}

// The driver keeps a thread for checkpoints in each process that has initialised CUDA.
Result<Pids> find_cuda_users(Pids pids, const std::map<int, unsigned long long>& listed) {
  std::erase_if(pids, [&](int pid) { return !listed.contains(pid) && !has_loaded_cuda(pid); });
  if (!pids.empty()) {
    TRY(start_cuda());
  }
  Pids users;
  for (const int pid : pids) {
    int thread = 0;
    const Status status = CALL_CUDA(cuCheckpointProcessGetRestoreThreadId, pid, &thread);
    const bool has_none = status == Status::NotInitialized || status == Status::InvalidValue;
    if (!listed.contains(pid) && (has_none || !has_loaded_cuda(pid))) {
      continue;
    }
    TRY(check(status, fmt::format("reach process {}", pid)));
    users.push_back(pid);
  }
  return users;
}

Result<> save(const std::string& uuid, Bytes most, const Pids& pids) {
  NvmlDevice* gpu = TRY(find_gpu(uuid));
  const Pids users = TRY(find_cuda_users(pids, memory_on(gpu, pids)));
  // All before any is saved, since one may wait for another's work.
  for (const int pid : users) {
    LockArgs args{.timeout_ms = static_cast<unsigned>(kLockPatience.count())};
    TRY(check(CALL_CUDA(cuCheckpointProcessLock, pid, &args), fmt::format("pause process {}", pid)));
  }
  // Only now can none of them allocate more.
  const Bytes size = users.empty() ? Bytes{} : measure(gpu, memory_on(gpu, users), most);
  say(kMeasured, std::to_string(size.value));
  if (size > most) {
    for (const int pid : users) {
      UnlockArgs args{};
      CALL_CUDA(cuCheckpointProcessUnlock, pid, &args);
    }
    return fail(ErrorCode::TooLarge, "it has {} on its GPU, and there is room for {}", to_rough_text(size),
                to_rough_text(most));
  }
  for (const int pid : users) {
    SaveArgs args{};
    TRY(check(CALL_CUDA(cuCheckpointProcessCheckpoint, pid, &args),
              fmt::format("save the GPU memory of process {}", pid)));
    say(kSaved, std::to_string(pid));
  }
  int mode = 0;
  if (CALL_NVML(nvmlDeviceGetPersistenceMode, gpu, &mode) == NvmlStatus::Success && mode == kEnabled) {
    say(kPersistent);
  }
  return {};
}

Result<> check_left(const std::string& uuid, const Pids& pids) {
  NvmlDevice* gpu = TRY(find_gpu(uuid));
  const Time deadline = now() + kReleasePatience;
  for (auto listed = memory_on(gpu, pids); !listed.empty(); listed = memory_on(gpu, pids)) {
    if (now() > deadline) {
      return fail(
          ErrorCode::Conflict,
          "process {} is still on the GPU. It uses graphics, or began to use CUDA between calls. Turn "
          "`park` off",
          listed.begin()->first);
    }
    std::this_thread::sleep_for(kReleaseLook);
  }
  return {};
}

Result<Uuid> parse_uuid(std::string_view text) {
  std::string digits(cut(text, '-').second);
  std::erase(digits, '-');
  Uuid uuid{};
  bool valid = text.starts_with("GPU-") && digits.size() == 2 * uuid.bytes.size();
  for (std::size_t index = 0; valid && index < uuid.bytes.size(); ++index) {
    const char* pair = digits.data() + (2 * index);
    std::uint8_t byte = 0;
    valid = std::from_chars(pair, pair + 2, byte, 16).ptr == pair + 2;
    uuid.bytes.at(index) = static_cast<char>(byte);
  }
  if (!valid) {
    return fail(ErrorCode::InvalidInput, "{:?} is no GPU's UUID. `nvidia-smi -L` lists them", text);
  }
  return uuid;
}

// The two GPUs change places, and every other of the machine's stays.
std::vector<GpuPair> swap_among_all(const GpuPair& move) {
  std::vector<GpuPair> pairs{move, {move.to, move.from}};
  int count = 0;
  CALL_CUDA(cuDeviceGetCount, &count);
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    int device = 0;
    Uuid uuid{};
    if (CALL_CUDA(cuDeviceGet, &device, ordinal) == Status::Success &&
        CALL_CUDA(cuDeviceGetUuid, &uuid, device) == Status::Success && uuid.bytes != move.from.bytes &&
        uuid.bytes != move.to.bytes) {
      pairs.push_back({uuid, uuid});
    }
  }
  return pairs;
}

Status restore_with(int pid, std::vector<GpuPair> pairs) {
  RestoreArgs args{.pairs = pairs.empty() ? nullptr : pairs.data(),
                   .pair_count = static_cast<unsigned>(pairs.size())};
  return CALL_CUDA(cuCheckpointProcessRestore, pid, &args);
}

// The pairs must name every GPU that the process could open, which in a sandbox is one, and outside is all.
// The driver refuses a wrong list before it changes anything.
Status restore_elsewhere(int pid, const GpuPair& move) {
  const Status status = restore_with(pid, {move});
  return status == Status::InvalidValue ? restore_with(pid, swap_among_all(move)) : status;
}

// cuInit takes about a second, and a restore needs either that or persistence mode.
Result<> restore(const std::string& from, const std::string& to, bool persistent, const Pids& pids) {
  const GpuPair move{TRY(parse_uuid(from)), TRY(parse_uuid(to))};
  int thread = 0;
  if (!persistent || from != to ||
      CALL_CUDA(cuCheckpointProcessGetRestoreThreadId, pids.front(), &thread) != Status::Success) {
    TRY(start_cuda());
  }
  say(kLoaded);
  for (const int pid : pids) {
    TRY(check(
        from == to ? restore_with(pid, {}) : restore_elsewhere(pid, move),
        fmt::format("restore the GPU memory of process {}{}", pid, from == to ? "" : " on another GPU")));
  }
  for (const int pid : pids) {
    UnlockArgs args{};
    TRY(check(CALL_CUDA(cuCheckpointProcessUnlock, pid, &args), fmt::format("let process {} go on", pid)));
  }
  return {};
}

Result<Pids> parse_pids(std::span<const std::string> words) {
  Pids pids;
  for (const std::string& word : words) {
    const std::int64_t pid = parse_integer(word).value_or(0);
    if (pid <= 0 || !std::in_range<int>(pid)) {
      return fail(ErrorCode::InvalidInput, "{:?} is no process id", word);
    }
    pids.push_back(static_cast<int>(pid));
  }
  return pids;
}

Result<> dispatch(std::span<const std::string> words) {
  if (words.size() > 2 && words[0] == "check") {
    return check_left(words[1], TRY(parse_pids(words.subspan(2))));
  }
  if (words.size() > 3 && words[0] == "save" && parse_integer(words[2])) {
    return save(words[1], Bytes{parse_integer(words[2]).value_or(0)}, TRY(parse_pids(words.subspan(3))));
  }
  if (words.size() > 3 && (words[0] == "restore" || words[0] == "restore-persistent")) {
    return restore(words[1], words[2], words[0] != "restore", TRY(parse_pids(words.subspan(3))));
  }
  return fail(ErrorCode::InvalidInput,
              "give `save GPU MOST_BYTES PID...`, `check GPU PID...` or `restore FROM_GPU TO_GPU PID...`. To "
              "park an endpoint, run `stoker endpoint cool NAME --to parked`");
}

}  // namespace

Result<> run(std::span<const std::string> arguments) {
  prctl(PR_SET_NAME, "stoker-park");
  // Whatever the agent was started with, the replica's GPUs must be visible here.
  unsetenv("CUDA_VISIBLE_DEVICES");  // NOLINT(concurrency-mt-unsafe): there is no other thread yet
  Result<> result = dispatch(arguments);
  say(result ? kDone : kFailed, result ? "" : result.error().message);
  return result;
}

}  // namespace stoker::checkpoint
