// Built as libcuda.so.1 and as libnvidia-ml.so.1: one GPU, with the real libraries' rules on initialisation.
#include <fcntl.h>
#include <unistd.h>

enum { kSuccess = 0, kNvmlUninitialized = 1, kCudaNotInitialized = 3 };

static pid_t cuda_pid;
static int nvml_references;
static int nvml_device = -1;

int cuInit(unsigned flags) {
  (void)flags;
  if (cuda_pid == 0) {
    cuda_pid = getpid();
  }
  return cuda_pid == getpid() ? kSuccess : kCudaNotInitialized;
}

int cuDeviceGetCount(int* count) {
  *count = 1;
  return cuda_pid == getpid() ? kSuccess : kCudaNotInitialized;
}

int nvmlInit_v2(void) {
  if (nvml_references++ == 0) {
    nvml_device = open("/dev/nvidiactl", O_RDWR);
  }
  return kSuccess;
}

int nvmlInit(void) {
  return nvmlInit_v2();
}

int nvmlDeviceGetCount_v2(unsigned* count) {
  *count = 1;
  return nvml_references > 0 ? kSuccess : kNvmlUninitialized;
}

int nvmlShutdown(void) {
  if (nvml_references == 0) {
    return kNvmlUninitialized;
  }
  if (--nvml_references == 0) {
    close(nvml_device);
  }
  return kSuccess;
}
