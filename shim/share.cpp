#include "shim/share.h"

#include <dirent.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "shim/driver.h"

namespace stoker::shim {
namespace {

constexpr const char* kVariable = "STOKER_SHARE";
constexpr const char* kSandboxShares = "/run/stoker/shares";
constexpr Duration kLimitsLife = 250ms;

using CgroupText = std::array<char, 4096>;

// Empty if it would be too long, so that opening it fails.
PathText path_in(const char* folder, const char* name) {
  PathText path{};
  const int length = snprintf(path.data(), path.size(), "%s/%s", folder, name);
  return length < std::ssize(path) ? path : PathText{};
}

// For a process that has lost its environment: the replica that noted our cgroup, or else the only one.
PathText guess_folder(DIR* shares) {
  CgroupText own{};
  const bool knows_own = read_text("/proc/self/cgroup", own.data(), own.size());
  PathText folder{};
  int count = 0;
  for (const dirent* entry = readdir(shares); entry != nullptr; entry = readdir(shares)) {
    if (entry->d_name[0] == '.') {
      continue;
    }
    ++count;
    folder = path_in(kSandboxShares, entry->d_name);
    CgroupText noted{};
    if (knows_own && read_text(path_in(folder.data(), "cgroup").data(), noted.data(), noted.size()) &&
        noted == own) {
      return folder;
    }
  }
  return count == 1 ? folder : PathText{};
}

UuidText text_of(const Uuid& uuid) {
  UuidText text{"GPU"};
  char* end = text.data() + 3;
  for (int i = 0; i < std::ssize(uuid.bytes); ++i) {
    const bool starts_group = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
    end += snprintf(end, 4, starts_group ? "-%02x" : "%02x", uuid.bytes[i]);
  }
  return text;
}

}  // namespace

Share* Share::find() {
  auto& share = per_process<Share>();
  State state = share.state_;
  if (state == State::Unknown || state == State::Unreadable) [[unlikely]] {
    const Lock lock(share.mutex_);
    if (share.state_ == state) {
      share.state_ = share.attach();
    }
    state = share.state_;
  }
  return state == State::Uncapped ? nullptr : &share;
}

Share::State Share::attach() {
  const char* named = std::getenv(kVariable);
  const bool is_named = named != nullptr && named[0] != '\0';
  snprintf(folder_.data(), folder_.size(), "%s", is_named ? named : "");
  if (!is_named || !read_limits()) {
    DIR* shares = opendir(kSandboxShares);
    if (shares == nullptr) {
      return is_named ? State::Unreadable : State::Uncapped;
    }
    folder_ = guess_folder(shares);
    closedir(shares);
    if (folder_[0] == '\0' || !read_limits()) {
      return State::Unreadable;
    }
  }
  if (!ledger_.open(path_in(folder_.data(), "ledger").data())) {
    if (!warned_.exchange(true)) {
      warn("no GPU memory for this process: cannot open %s/ledger: %s", folder_.data(), std::strerror(errno));
    }
    return State::Unreadable;
  }
  return State::Capped;
}

bool Share::read_limits() {
  read_at_ = now();
  auto& fresh = per_process<Limits>();  // too large for the stack of some threads
  if (!fresh.read(path_in(folder_.data(), "limits").data())) {
    return false;
  }
  limits_ = fresh;
  bool caps_compute = false;
  for (int gpu = 0; gpu < limits_.count; ++gpu) {
    memory_[gpu] = std::min(limits_.gpus[gpu].memory, kTooLarge - 1);
    compute_[gpu] = limits_.gpus[gpu].compute % kAllCompute;
    caps_compute = caps_compute || compute_[gpu] != 0;
  }
  caps_compute_ = caps_compute;
  return true;
}

void Share::refresh() {
  const Lock lock(mutex_);
  if (usable()) {
    read_limits();
  }
}

void Share::refresh_if_stale(Time time) {
  if (time - read_at_.load() > kLimitsLife) {
    refresh();
  }
}

int Share::gpu_of(Device device) {
  const bool remembered = device >= 0 && device < kMaxDevices;
  if (remembered && gpus_from_one_[device] != 0) {
    return gpus_from_one_[device] - 1;
  }
  Uuid uuid{};
  if (!usable() || !ok(REAL(cuDeviceGetUuid)(&uuid, device))) {
    return 0;
  }
  const int gpu = std::max(gpu_named(text_of(uuid).data()), 0);
  if (remembered) {
    gpus_from_one_[device] = gpu + 1;
  }
  return gpu;
}

int Share::gpu_named(const char* uuid) {
  const Lock lock(mutex_);
  return usable() ? limits_.find(uuid) : -1;
}

PathText Share::turns(int gpu) {
  const Lock lock(mutex_);
  return limits_.gpus[gpu].turns;
}

bool Share::reserve(int gpu, std::uint64_t bytes) {
  if (usable()) {
    refresh_if_stale(now());
    return ledger_.reserve(gpu, bytes, memory(gpu));
  }
  if (!warned_.exchange(true)) {
    warn(
        "no GPU memory for this process: the limits of its share are missing or malformed. Pass %s on to it "
        "unchanged; it names the folder that has them",
        kVariable);
  }
  return false;
}

bool Charge::grow_to(std::uint64_t wanted) {
  if (wanted > bytes && !per_process<Share>().reserve(gpu, wanted - bytes)) {
    return false;
  }
  bytes = std::max(bytes, wanted);
  return true;
}

void Charge::settle(std::uint64_t real) {
  auto& share = per_process<Share>();
  if (real > bytes && share.usable()) {
    share.ledger().add(gpu, real - bytes);
  } else if (real < bytes) {
    share.ledger().release(gpu, bytes - real);
  }
  bytes = real;
}

}  // namespace stoker::shim
