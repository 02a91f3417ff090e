#pragma once

#include <array>

// The part of NVML's C interface that Stoker uses, so that the build needs no CUDA toolkit.
namespace stoker::nvml {

enum class Status : int {
  Success = 0,                 // = NVML_SUCCESS
  InvalidArgument = 2,         // = NVML_ERROR_INVALID_ARGUMENT
  NotSupported = 3,            // = NVML_ERROR_NOT_SUPPORTED
  NoPermission = 4,            // = NVML_ERROR_NO_PERMISSION
  NotFound = 6,                // = NVML_ERROR_NOT_FOUND
  InsufficientSize = 7,        // = NVML_ERROR_INSUFFICIENT_SIZE
  DriverNotLoaded = 9,         // = NVML_ERROR_DRIVER_NOT_LOADED
  Timeout = 10,                // = NVML_ERROR_TIMEOUT
  FunctionNotFound = 13,       // = NVML_ERROR_FUNCTION_NOT_FOUND
  GpuIsLost = 15,              // = NVML_ERROR_GPU_IS_LOST
  ResetRequired = 16,          // = NVML_ERROR_RESET_REQUIRED
  VersionMismatch = 18,        // = NVML_ERROR_LIB_RM_VERSION_MISMATCH
  InUse = 19,                  // = NVML_ERROR_IN_USE
  InsufficientResources = 23,  // = NVML_ERROR_INSUFFICIENT_RESOURCES
  GpuNotFound = 28,            // = NVML_ERROR_GPU_NOT_FOUND
  Unknown = 999,               // = NVML_ERROR_UNKNOWN
};

struct Device;
struct EventSet;
struct GpuInstance;
struct ComputeInstance;
struct GpmSample;

constexpr unsigned kTextBytes = 96;  // = NVML_DEVICE_UUID_V2_BUFFER_SIZE

// Topology

struct PciInfo {  // = nvmlPciInfo_t
  std::array<char, 16> short_bus_id;
  unsigned domain;
  unsigned bus;
  unsigned device;
  unsigned device_id;
  unsigned subsystem_id;
  std::array<char, 32> bus_id;
};

// The nearest thing that two GPUs both hang from.
enum class Ancestor : int {
  Board = 0,        // = NVML_TOPOLOGY_INTERNAL
  OneSwitch = 10,   // = NVML_TOPOLOGY_SINGLE
  Switches = 20,    // = NVML_TOPOLOGY_MULTIPLE
  HostBridge = 30,  // = NVML_TOPOLOGY_HOSTBRIDGE
  NumaNode = 40,    // = NVML_TOPOLOGY_NODE
  System = 50,      // = NVML_TOPOLOGY_SYSTEM
};

enum class LinkEnd : int {
  Switch = 2,      // = NVML_NVLINK_DEVICE_TYPE_SWITCH
  Unknown = 0xff,  // = NVML_NVLINK_DEVICE_TYPE_UNKNOWN
};

constexpr unsigned kLinkActive = 1;     // = NVML_FEATURE_ENABLED
constexpr unsigned kP2pOverNvlink = 2;  // = NVML_P2P_CAPS_INDEX_NVLINK
constexpr unsigned kP2pWorks = 0;       // = NVML_P2P_STATUS_OK
constexpr unsigned kP2pUnknown = 6;     // = NVML_P2P_STATUS_UNKNOWN
constexpr unsigned kNodeScope = 0;      // = NVML_AFFINITY_SCOPE_NODE

// Telemetry

struct Memory {  // = nvmlMemory_t
  unsigned long long total;
  unsigned long long free;
  unsigned long long used;
};

struct MemoryV2 {  // = nvmlMemory_v2_t
  unsigned version;
  unsigned long long total;
  unsigned long long set_aside;
  unsigned long long free;
  unsigned long long used;
};

struct Utilization {  // = nvmlUtilization_t
  unsigned gpu;
  unsigned memory;
};

struct Temperature {  // = nvmlTemperature_t
  unsigned version;
  unsigned sensor;
  int celsius;
};

struct Process {  // = nvmlProcessInfo_t
  unsigned pid;
  unsigned long long memory;
  unsigned gpu_instance;
  unsigned compute_instance;
};

struct ProcessUse {  // = nvmlProcessUtilizationSample_t
  unsigned pid;
  unsigned long long time;
  unsigned compute;
  unsigned memory;
  unsigned encoder;
  unsigned decoder;
};

struct Field {  // = nvmlFieldValue_t
  unsigned id;
  unsigned scope;
  long long time;
  long long latency;
  unsigned type;
  Status status;
  unsigned long long value;  // a union, of which a narrower member fills the low bytes
};

struct GpmSupport {  // = nvmlGpmSupport_t
  unsigned version;
  unsigned supported;
};

struct GpmMetric {  // = nvmlGpmMetric_t
  unsigned id;
  Status status;
  double value;
  std::array<char*, 3> reserved_names;
};

struct GpmMetrics {  // = nvmlGpmMetricsGet_t
  unsigned version;
  unsigned count;
  GpmSample* earlier;
  GpmSample* later;
  std::array<GpmMetric, 210> metrics;
};

struct Event {  // = nvmlEventData_t
  Device* device;
  unsigned long long type;
  unsigned long long data;
  unsigned gpu_instance;
  unsigned compute_instance;
};

constexpr unsigned kMemoryV2 = sizeof(MemoryV2) | 2U << 24;          // = nvmlMemory_v2
constexpr unsigned kTemperatureV1 = sizeof(Temperature) | 1U << 24;  // = nvmlTemperature_v1
constexpr unsigned kCoreSensor = 0;                                  // = NVML_TEMPERATURE_GPU
constexpr unsigned kSmClock = 1;                                     // = NVML_CLOCK_SM
constexpr unsigned long long kUnknownMemory = ~0ULL;   // = (unsigned long long)NVML_VALUE_NOT_AVAILABLE
constexpr unsigned long long kPowerCap = 0x4;          // = nvmlClocksEventReasonSwPowerCap
constexpr unsigned long long kHardwareSlowdown = 0x8;  // = nvmlClocksThrottleReasonHwSlowdown
constexpr unsigned long long kSoftwareThermal = 0x20;  // = nvmlClocksEventReasonSwThermalSlowdown
constexpr unsigned long long kHardwareThermal = 0x40;  // = nvmlClocksThrottleReasonHwThermalSlowdown
constexpr unsigned long long kPowerBrake = 0x80;       // = nvmlClocksThrottleReasonHwPowerBrakeSlowdown
constexpr unsigned long long kXidEvents = 0x8;         // = nvmlEventTypeXidCriticalError
constexpr unsigned kLinksToSwitchesField = 147;        // = NVML_FI_DEV_NVSWITCH_CONNECTED_LINK_COUNT
constexpr unsigned kRemapFailureField = 145;           // = NVML_FI_DEV_REMAPPED_FAILURE
constexpr unsigned kRecoveryActionField = 230;         // = NVML_FI_DEV_GET_GPU_RECOVERY_ACTION
constexpr unsigned kResetGpu = 1;                      // = NVML_GPU_RECOVERY_ACTION_GPU_RESET
constexpr unsigned kRebootNode = 2;                    // = NVML_GPU_RECOVERY_ACTION_NODE_REBOOT
constexpr unsigned kDrainP2p = 3;                      // = NVML_GPU_RECOVERY_ACTION_DRAIN_P2P
constexpr unsigned kDrainAndReset = 4;                 // = NVML_GPU_RECOVERY_ACTION_DRAIN_AND_RESET
constexpr unsigned kGpmSupportVersion = 1;             // = NVML_GPM_SUPPORT_VERSION
constexpr unsigned kGpmMetricsVersion = 1;             // = NVML_GPM_METRICS_GET_VERSION
constexpr unsigned kGpmBusy = 1;                       // = NVML_GPM_METRIC_GRAPHICS_UTIL
constexpr unsigned kGpmBandwidth = 10;                 // = NVML_GPM_METRIC_DRAM_BW_UTIL

// MIG

struct Placement {  // = nvmlGpuInstancePlacement_t
  unsigned start;
  unsigned size;
};

struct Profile {  // = nvmlGpuInstanceProfileInfo_t
  unsigned id;
  unsigned has_p2p;
  unsigned slices;
  unsigned instances;
  std::array<unsigned, 6> reserved_engines;
  unsigned long long mebibytes;
};

struct NamedProfile {  // = nvmlGpuInstanceProfileInfo_v2_t
  unsigned version;
  unsigned id;
  unsigned has_p2p;
  unsigned slices;
  unsigned instances;
  std::array<unsigned, 6> reserved_engines;
  unsigned long long mebibytes;
  std::array<char, kTextBytes> name;
};

struct GpuInstanceInfo {  // = nvmlGpuInstanceInfo_t
  Device* device;
  unsigned id;
  unsigned profile_id;
  Placement placement;
};

struct ComputeProfile {  // = nvmlComputeInstanceProfileInfo_t
  unsigned id;
  unsigned slices;
  unsigned instances;
  unsigned multiprocessors;
  std::array<unsigned, 5> reserved_engines;
};

constexpr unsigned kMigDisabled = 0;                              // = NVML_DEVICE_MIG_DISABLE
constexpr unsigned kMigEnabled = 1;                               // = NVML_DEVICE_MIG_ENABLE
constexpr unsigned kProfileV2 = sizeof(NamedProfile) | 2U << 24;  // = nvmlGpuInstanceProfileInfo_v2
constexpr unsigned kOneSliceWithMedia = 7;                        // = NVML_GPU_INSTANCE_PROFILE_1_SLICE_REV1
constexpr unsigned kTwoSlicesWithMedia = 8;                       // = NVML_GPU_INSTANCE_PROFILE_2_SLICE_REV1
constexpr unsigned kSharedEngines = 0;  // = NVML_COMPUTE_INSTANCE_ENGINE_PROFILE_SHARED

// Nothing defines these. Stoker takes their types, and their addresses from dlsym.
extern "C" {
Status nvmlInit_v2();
const char* nvmlErrorString(Status status);
Status nvmlSystemGetDriverVersion(char* version, unsigned length);
Status nvmlDeviceGetCount_v2(unsigned* count);
Status nvmlDeviceGetHandleByIndex_v2(unsigned index, Device** device);
Status nvmlDeviceGetName(Device* device, char* name, unsigned length);
Status nvmlDeviceGetUUID(Device* device, char* uuid, unsigned length);
Status nvmlDeviceGetMinorNumber(Device* device, unsigned* minor);
Status nvmlDeviceGetFieldValues(Device* device, int count, Field* fields);

Status nvmlDeviceGetPciInfo_v3(Device* device, PciInfo* pci);
Status nvmlDeviceGetTopologyCommonAncestor(Device* one, Device* other, Ancestor* ancestor);
Status nvmlDeviceGetNvLinkState(Device* device, unsigned link, unsigned* state);
Status nvmlDeviceGetNvLinkRemoteDeviceType(Device* device, unsigned link, LinkEnd* end);
Status nvmlDeviceGetNvLinkRemotePciInfo_v2(Device* device, unsigned link, PciInfo* pci);
Status nvmlDeviceGetP2PStatus(Device* one, Device* other, unsigned capability, unsigned* status);
Status nvmlDeviceGetMemoryAffinity(Device* device, unsigned words, unsigned long* nodes, unsigned scope);

Status nvmlDeviceGetMemoryInfo(Device* device, Memory* memory);
Status nvmlDeviceGetMemoryInfo_v2(Device* device, MemoryV2* memory);
Status nvmlDeviceGetUtilizationRates(Device* device, Utilization* utilization);
Status nvmlDeviceGetEncoderUtilization(Device* device, unsigned* percent, unsigned* period);
Status nvmlDeviceGetDecoderUtilization(Device* device, unsigned* percent, unsigned* period);
Status nvmlDeviceGetTemperature(Device* device, unsigned sensor, unsigned* celsius);
Status nvmlDeviceGetTemperatureV(Device* device, Temperature* temperature);
Status nvmlDeviceGetPowerUsage(Device* device, unsigned* milliwatts);
Status nvmlDeviceGetEnforcedPowerLimit(Device* device, unsigned* milliwatts);
Status nvmlDeviceGetClockInfo(Device* device, unsigned clock, unsigned* megahertz);
Status nvmlDeviceGetCurrentClocksEventReasons(Device* device, unsigned long long* reasons);
Status nvmlDeviceGetCurrentClocksThrottleReasons(Device* device, unsigned long long* reasons);
Status nvmlDeviceGetComputeRunningProcesses_v2(Device* device, unsigned* count, Process* processes);
Status nvmlDeviceGetComputeRunningProcesses_v3(Device* device, unsigned* count, Process* processes);
Status nvmlDeviceGetGraphicsRunningProcesses_v3(Device* device, unsigned* count, Process* processes);
Status nvmlDeviceGetProcessUtilization(Device* device, ProcessUse* uses, unsigned* count,
                                       unsigned long long since);
Status nvmlDeviceGetRemappedRows(Device* device, unsigned* corrected, unsigned* uncorrected,
                                 unsigned* pending, unsigned* failed);
Status nvmlGpmQueryDeviceSupport(Device* device, GpmSupport* support);
Status nvmlGpmSampleAlloc(GpmSample** sample);
Status nvmlGpmSampleGet(Device* device, GpmSample* sample);
Status nvmlGpmMetricsGet(GpmMetrics* metrics);
Status nvmlEventSetCreate(EventSet** set);
Status nvmlEventSetFree(EventSet* set);
Status nvmlDeviceRegisterEvents(Device* device, unsigned long long types, EventSet* set);
Status nvmlEventSetWait_v2(EventSet* set, Event* event, unsigned milliseconds);

Status nvmlDeviceGetMigMode(Device* device, unsigned* current, unsigned* pending);
Status nvmlDeviceSetMigMode(Device* device, unsigned mode, Status* activation);
Status nvmlDeviceGetGpuInstanceProfileInfo(Device* device, unsigned index, Profile* profile);
Status nvmlDeviceGetGpuInstanceProfileInfoV(Device* device, unsigned index, NamedProfile* profile);
Status nvmlDeviceGetGpuInstancePossiblePlacements_v2(Device* device, unsigned profile_id,
                                                     Placement* placements, unsigned* count);
Status nvmlDeviceCreateGpuInstanceWithPlacement(Device* device, unsigned profile_id,
                                                const Placement* placement, GpuInstance** instance);
Status nvmlDeviceGetGpuInstances(Device* device, unsigned profile_id, GpuInstance** instances,
                                 unsigned* count);
Status nvmlGpuInstanceGetInfo(GpuInstance* instance, GpuInstanceInfo* info);
Status nvmlGpuInstanceDestroy(GpuInstance* instance);
Status nvmlGpuInstanceGetComputeInstanceProfileInfo(GpuInstance* instance, unsigned index, unsigned engines,
                                                    ComputeProfile* profile);
Status nvmlGpuInstanceCreateComputeInstance(GpuInstance* instance, unsigned profile_id,
                                            ComputeInstance** made);
Status nvmlGpuInstanceGetComputeInstances(GpuInstance* instance, unsigned profile_id, ComputeInstance** found,
                                          unsigned* count);
Status nvmlComputeInstanceDestroy(ComputeInstance* instance);
Status nvmlDeviceGetMaxMigDeviceCount(Device* device, unsigned* count);
Status nvmlDeviceGetMigDeviceHandleByIndex(Device* device, unsigned index, Device** slice);
Status nvmlDeviceGetGpuInstanceId(Device* slice, unsigned* id);
Status nvmlDeviceGetComputeInstanceId(Device* slice, unsigned* id);
}

}  // namespace stoker::nvml
