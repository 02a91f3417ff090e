// Enough of libcuda for a test to show that a sandbox can load the driver's libraries.

// NOLINTNEXTLINE(readability-identifier-naming): CUDA's name
extern "C" int cuDriverGetVersion(int* version) {
  constexpr int kSuccess = 0;
  constexpr int kInvalidValue = 1;
  constexpr int kCudaVersion = 12080;
  if (version == nullptr) {
    return kInvalidValue;
  }
  *version = kCudaVersion;
  return kSuccess;
}
