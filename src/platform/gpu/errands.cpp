#include "platform/gpu/errands.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "platform/gpu/errand_api.h"

#define CALL_CUDA(cuda, function, ...) (cuda).call<decltype(function)>(#function __VA_OPT__(, ) __VA_ARGS__)

namespace stoker::errand {
namespace {

constexpr std::size_t kTestedBytes = std::size_t{4} << 20;  // in each of two buffers
constexpr std::size_t kLargestPiece = std::size_t{1} << 30;
constexpr std::size_t kSmallestPiece = 4096;
constexpr int kMaxPieces = 65536;  // in a pass
constexpr int kMaxPasses = 8;

ErrorCode code_for(Status status, ErrorCode usual) {
  switch (status) {
    case Status::EccUncorrectable:
      return ErrorCode::Internal;
    case Status::OutOfMemory:
    case Status::DeviceUnavailable:  // another program has it, in exclusive compute mode
    case Status::SystemNotReady:     // Fabric Manager is still starting
      return ErrorCode::Conflict;
    case Status::InvalidValue:
    case Status::OperatingSystem:
    case Status::NotFound:
    case Status::NotPermitted:
    case Status::NotSupported:
      return ErrorCode::Unavailable;
    default:
      return usual;
  }
}

class Cuda {
 public:
  // With a context on `device` that is current.
  static Result<Cuda> open(const std::string& library, const std::string& device) {
    setenv("CUDA_VISIBLE_DEVICES", device.c_str(), 1);
    const Cuda cuda(dlopen(library.c_str(), RTLD_LAZY | RTLD_LOCAL));
    if (cuda.library_ == nullptr) {
      return fail(ErrorCode::Unavailable, "cannot load {}; install the driver's compute libraries", library);
    }
    int ordinal = 0;
    Context* context = nullptr;
    TRY(cuda.check(CALL_CUDA(cuda, cuInit, 0U), "start CUDA", ErrorCode::Unavailable));
    TRY(cuda.check(CALL_CUDA(cuda, cuDeviceGet, &ordinal, 0), "find it", ErrorCode::Unavailable));
    TRY(cuda.check(CALL_CUDA(cuda, cuDevicePrimaryCtxRetain, &context, ordinal), "make a context",
                   ErrorCode::Unavailable));
    TRY(cuda.check(CALL_CUDA(cuda, cuCtxSetCurrent, context), "use its context", ErrorCode::Unavailable));
    return cuda;
  }

  template <typename Function, typename... Args>
  Status call(const char* name, Args... args) const {
    auto* function = reinterpret_cast<Function*>(dlsym(library_, name));
    return function != nullptr ? function(args...) : Status::NotFound;
  }

  // Until there is a context, most errors are the installation's or another program's, not the hardware's.
  Result<> check(Status status, std::string_view action, ErrorCode usual = ErrorCode::Internal) const {
    if (status == Status::Success) {
      return {};
    }
    const char* name = nullptr;
    CALL_CUDA(*this, cuGetErrorName, status, &name);
    return fail(code_for(status, usual), "cannot {}: {} (CUDA error {})", action,
                name != nullptr ? name : "unknown", static_cast<int>(status));
  }

 private:
  explicit Cuda(void* library) : library_(library) {}

  void* library_;
};

using Words = std::vector<std::uint64_t>;

// Each word differs from every other, so that a write to the wrong address shows too.
Words pattern(std::uint64_t flip) {
  constexpr std::uint64_t kOddStep = 0x9e3779b97f4a7c15;
  Words words(kTestedBytes / sizeof(std::uint64_t));
  std::uint64_t value = 0;
  for (std::uint64_t& word : words) {
    value += kOddStep;
    word = value ^ flip;
  }
  return words;
}

Result<> read_back(const Cuda& cuda, Address address, const Words& expected) {
  Words found(expected.size());
  TRY(cuda.check(CALL_CUDA(cuda, cuMemcpyDtoH_v2, found.data(), address, kTestedBytes), "read its memory"));
  if (found == expected) {
    return {};
  }
  const auto [is, was] = std::ranges::mismatch(found, expected);
  return fail(ErrorCode::Internal, "its memory gave back {:#018x} where {:#018x} was written", *is, *was);
}

// A copy within the GPU tries more than the bus. Both are read, since a bit that flips twice hides in the
// copy.
Result<> expect(const Cuda& cuda, Address written, Address copy, const Words& expected) {
  TRY(cuda.check(CALL_CUDA(cuda, cuMemcpyDtoD_v2, copy, written, kTestedBytes), "copy within its memory"));
  TRY(cuda.check(CALL_CUDA(cuda, cuCtxSynchronize), "finish a copy"));
  TRY(read_back(cuda, written, expected));
  return read_back(cuda, copy, expected);
}

// Every piece is kept, or the driver would hand out the same memory again.
Result<Bytes> overwrite_what_is_free(const Cuda& cuda) {
  constexpr unsigned char kZero = 0;
  Bytes overwritten;
  int pieces = 0;
  for (std::size_t size = kLargestPiece; size >= kSmallestPiece;) {
    Address piece = 0;
    const Status status = CALL_CUDA(cuda, cuMemAlloc_v2, &piece, size);
    if (status == Status::OutOfMemory) {
      size /= 2;
      continue;
    }
    TRY(cuda.check(status, "allocate memory"));
    TRY(cuda.check(CALL_CUDA(cuda, cuMemsetD8_v2, piece, kZero, size), "overwrite its memory"));
    overwritten += Bytes{static_cast<std::int64_t>(size)};
    if (++pieces == kMaxPieces) {
      return fail(ErrorCode::Conflict, "its free memory is in more than {} pieces", kMaxPieces);
    }
    size = std::min(2 * size, kLargestPiece);  // much may have come free meanwhile
  }
  TRY(cuda.check(CALL_CUDA(cuda, cuCtxSynchronize), "finish overwriting its memory"));
  return overwritten;
}

}  // namespace

Result<> diagnose(const std::string& library, const std::string& device) {
  const Cuda cuda = TRY(Cuda::open(library, device));
  Address written = 0;
  TRY(cuda.check(CALL_CUDA(cuda, cuMemAlloc_v2, &written, 2 * kTestedBytes), "allocate memory"));
  const Address copy = written + kTestedBytes;
  for (const std::uint64_t flip : {std::uint64_t{0}, ~std::uint64_t{0}}) {
    const Words words = pattern(flip);
    TRY(cuda.check(CALL_CUDA(cuda, cuMemcpyHtoD_v2, written, words.data(), kTestedBytes),
                   "write its memory"));
    TRY(expect(cuda, written, copy, words));
  }
  constexpr unsigned char kByte = 0xa5;
  Words filled(kTestedBytes / sizeof(std::uint64_t));
  std::memset(filled.data(), kByte, kTestedBytes);
  TRY(cuda.check(CALL_CUDA(cuda, cuMemsetD8_v2, written, kByte, kTestedBytes), "fill its memory"));
  return expect(cuda, written, copy, filled);
}

// The driver may still be freeing the last holder's memory, so it goes on until a pass finds no more.
Result<Bytes> scrub(const std::string& library, const std::string& device) {
  const Cuda cuda = TRY(Cuda::open(library, device));
  Bytes overwritten = TRY(overwrite_what_is_free(cuda));
  for (int pass = 1; pass < kMaxPasses; ++pass) {
    const Bytes more = TRY(overwrite_what_is_free(cuda));
    if (more == Bytes{}) {
      return overwritten;
    }
    overwritten += more;
  }
  return fail(ErrorCode::Conflict, "another program keeps freeing its memory");
}

}  // namespace stoker::errand
