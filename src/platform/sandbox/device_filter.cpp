#include "platform/sandbox/device_filter.h"

#include <fcntl.h>
#include <linux/bpf.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstddef>
#include <cstring>
#include <vector>

namespace stoker {
namespace {

constexpr std::uint8_t kResult = BPF_REG_0;
constexpr std::uint8_t kContext = BPF_REG_1;
constexpr std::uint8_t kType = BPF_REG_2;
constexpr std::uint8_t kMajor = BPF_REG_3;
constexpr std::uint8_t kMinor = BPF_REG_4;

// bpf_cgroup_dev_ctx::access_type has the kind of device in its low half, and the access above.
constexpr int kKindMask = 0xffff;

bpf_insn load(std::uint8_t target, std::size_t offset) {
  return {BPF_LDX | BPF_MEM | BPF_W, target, kContext, static_cast<std::int16_t>(offset), 0};
}

bpf_insn skip_if(int comparison, std::uint8_t left, int right, std::int16_t instructions) {
  return {static_cast<std::uint8_t>(BPF_JMP | comparison | BPF_K), left, 0, instructions, right};
}

void add_verdict(std::vector<bpf_insn>& program, bool allow) {
  program.push_back({BPF_ALU64 | BPF_MOV | BPF_K, kResult, 0, 0, allow ? 1 : 0});
  program.push_back({BPF_JMP | BPF_EXIT, 0, 0, 0, 0});
}

std::vector<bpf_insn> compile(std::span<const DeviceNode> devices) {
  std::vector<bpf_insn> program{
      load(kType, offsetof(bpf_cgroup_dev_ctx, access_type)),
      {BPF_ALU | BPF_AND | BPF_K, kType, 0, 0, kKindMask},
      load(kMajor, offsetof(bpf_cgroup_dev_ctx, major)),
      load(kMinor, offsetof(bpf_cgroup_dev_ctx, minor)),
      skip_if(BPF_JEQ, kType, BPF_DEVCG_DEV_CHAR, 2),
  };
  add_verdict(program, false);
  for (const DeviceNode& device : devices) {
    program.push_back(skip_if(BPF_JNE, kMajor, device.major, device.minor == kAnyMinor ? 2 : 3));
    if (device.minor != kAnyMinor) {
      program.push_back(skip_if(BPF_JNE, kMinor, device.minor, 2));
    }
    add_verdict(program, true);
  }
  add_verdict(program, false);
  return program;
}

}  // namespace

Result<> attach_device_filter(const Path& cgroup, std::span<const DeviceNode> devices) {
  const std::vector<bpf_insn> program = compile(devices);
  // The kernel wants every unused byte to be zero, which initialising a union does not promise.
  bpf_attr request;
  std::memset(&request, 0, sizeof request);
  request.prog_type = BPF_PROG_TYPE_CGROUP_DEVICE;
  request.insn_cnt = static_cast<std::uint32_t>(program.size());
  request.insns = reinterpret_cast<std::uintptr_t>(program.data());
  request.license = reinterpret_cast<std::uintptr_t>("Apache-2.0");
  const Fd loaded =
      TRY(take_fd(syscall(SYS_bpf, BPF_PROG_LOAD, &request, sizeof request), "load device rules"));

  // With no flags, attaching replaces the cgroup's last program in one step.
  const Fd folder = TRY(open_file(cgroup, O_RDONLY | O_DIRECTORY));
  std::memset(&request, 0, sizeof request);
  request.target_fd = static_cast<std::uint32_t>(folder.get());
  request.attach_bpf_fd = static_cast<std::uint32_t>(loaded.get());
  request.attach_type = BPF_CGROUP_DEVICE;
  return check_call(syscall(SYS_bpf, BPF_PROG_ATTACH, &request, sizeof request), "attach device rules to {}",
                    cgroup);
}

}  // namespace stoker
