// Discovery, topology, telemetry and events.

#include <algorithm>
#include <cstdio>
#include <span>

#include "nvml_exports.h"

const int fake::kNoDriver = NVML_ERROR_DRIVER_NOT_LOADED;
const int fake::kTooSmall = NVML_ERROR_INSUFFICIENT_SIZE;

namespace {

using fake::Reply;
using fake::Text;
using Device = nvmlDevice_t;
using Status = nvmlReturn_t;

Status initialise(const char* name) {
  fake::attach("nvml");
  const std::string nodes = fake::try_nodes();
  return fake::ask(name, fake::Payload{nodes.data(), nodes.size()});
}

Status describe_pci(Reply reply, nvmlPciInfo_t* pci) {
  *pci = {.pciDeviceId = 0x20b210de};
  reply.into(&pci->bus);
  std::snprintf(pci->busIdLegacy, sizeof pci->busIdLegacy, "0000:%02X:00.0", pci->bus & 0xffU);
  std::snprintf(pci->busId, sizeof pci->busId, "00000000:%02X:00.0", pci->bus);
  return reply;
}

Status copy_mask(Reply reply, unsigned words, unsigned long* mask) {
  std::fill_n(mask, words, 0);
  return words > 0 ? reply.into(mask) : NVML_ERROR_INVALID_ARGUMENT;
}

template <typename Process>
Status list_processes(Reply reply, unsigned* count, Process* processes) {
  return reply.rows(processes, count, [&](Process& each) {
    nvmlProcessInfo_t full{};
    reply.into(&full.pid, &full.usedGpuMemory, &full.gpuInstanceId, &full.computeInstanceId);
    std::memcpy(&each, &full, sizeof each);
  });
}

}  // namespace

const char* nvmlErrorString(Status status) {
  switch (static_cast<int>(status)) {
    case NVML_ERROR_INVALID_ARGUMENT:
      return "Invalid Argument";
    case NVML_ERROR_NOT_SUPPORTED:
      return "Not Supported";
    case NVML_ERROR_NO_PERMISSION:
      return "Insufficient Permissions";
    case NVML_ERROR_NOT_FOUND:
      return "Not Found";
    case NVML_ERROR_GPU_IS_LOST:
      return "GPU is lost";
    case NVML_ERROR_RESET_REQUIRED:
      return "GPU requires reset";
    case NVML_ERROR_IN_USE:
      return "In use by another client";
    case NVML_ERROR_INSUFFICIENT_RESOURCES:
      return "Insufficient Resources";
    default:
      return "Unknown Error";
  }
}

Status nvmlInit_v2() { return initialise(__func__); }
Status nvmlInitWithFlags(unsigned) { return initialise(__func__); }
Status nvmlShutdown() { return ASK(); }
Status nvmlSystemGetDriverVersion(char* version, unsigned size) { return ASK().into(Text(version, size)); }
Status nvmlSystemGetCudaDriverVersion(int* version) { return ASK().into(version); }
Status nvmlSystemGetCudaDriverVersion_v2(int* version) { return ASK().into(version); }

Status nvmlDeviceGetCount_v2(unsigned* count) { return ASK().into(count); }
Status nvmlDeviceGetHandleByIndex_v2(unsigned index, Device* device) { return ASK(index).into(device); }
Status nvmlDeviceGetHandleByUUID(const char* uuid, Device* device) { return ASK(uuid).into(device); }
Status nvmlDeviceGetIndex(Device device, unsigned* index) { return ASK(device).into(index); }
Status nvmlDeviceGetName(Device device, char* name, unsigned size) {
  return ASK(device).into(Text(name, size));
}
Status nvmlDeviceGetUUID(Device device, char* uuid, unsigned size) {
  return ASK(device).into(Text(uuid, size));
}
Status nvmlDeviceGetSerial(Device device, char* id, unsigned size) {
  return ASK(device).into(Text(id, size));
}
Status nvmlDeviceGetMinorNumber(Device device, unsigned* minor) { return ASK(device).into(minor); }
Status nvmlDeviceGetPciInfo_v3(Device device, nvmlPciInfo_t* pci) { return describe_pci(ASK(device), pci); }
Status nvmlDeviceGetCudaComputeCapability(Device device, int* major, int* minor) {
  return ASK(device).into(major, minor);
}
Status nvmlDeviceGetArchitecture(Device device, nvmlDeviceArchitecture_t* kind) {
  return ASK(device).into(kind);
}
Status nvmlDeviceGetPersistenceMode(Device device, nvmlEnableState_t* mode) { return ASK(device).into(mode); }

Status nvmlDeviceGetTopologyCommonAncestor(Device one, Device other, nvmlGpuTopologyLevel_t* level) {
  return ASK(one, other).into(level);
}
Status nvmlDeviceGetP2PStatus(Device one, Device other, nvmlGpuP2PCapsIndex_t kind,
                              nvmlGpuP2PStatus_t* state) {
  return ASK(one, other, kind).into(state);
}
Status nvmlDeviceGetNvLinkState(Device device, unsigned link, nvmlEnableState_t* state) {
  return ASK(device, link).into(state);
}
Status nvmlDeviceGetNvLinkRemoteDeviceType(Device device, unsigned link, nvmlIntNvLinkDeviceType_t* kind) {
  return ASK(device, link).into(kind);
}
Status nvmlDeviceGetNvLinkRemotePciInfo_v2(Device device, unsigned link, nvmlPciInfo_t* pci) {
  return describe_pci(ASK(device, link), pci);
}
Status nvmlDeviceGetMemoryAffinity(Device device, unsigned words, unsigned long* mask, nvmlAffinityScope_t) {
  return copy_mask(ASK(device), words, mask);
}
Status nvmlDeviceGetCpuAffinity(Device device, unsigned words, unsigned long* mask) {
  return copy_mask(ASK(device), words, mask);
}
Status nvmlDeviceGetNumaNodeId(Device device, unsigned* node) { return ASK(device).into(node); }

Status nvmlDeviceGetMemoryInfo(Device device, nvmlMemory_t* memory) {
  return memory == nullptr ? NVML_ERROR_INVALID_ARGUMENT
                           : ASK(device).into(&memory->total, &memory->free, &memory->used);
}
Status nvmlDeviceGetMemoryInfo_v2(Device device, nvmlMemory_v2_t* memory) {
  if (memory == nullptr) {
    return NVML_ERROR_INVALID_ARGUMENT;
  }
  if (memory->version != nvmlMemory_v2) {
    return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
  }
  memory->reserved = 0;
  return ASK(device).into(&memory->total, &memory->free, &memory->used);
}
Status nvmlDeviceGetUtilizationRates(Device device, nvmlUtilization_t* busy) {
  return ASK(device).into(&busy->gpu, &busy->memory);
}
Status nvmlDeviceGetEncoderUtilization(Device device, unsigned* percent, unsigned* period) {
  return ASK(device).into(percent, period);
}
Status nvmlDeviceGetDecoderUtilization(Device device, unsigned* percent, unsigned* period) {
  return ASK(device).into(percent, period);
}
Status nvmlDeviceGetTemperature(Device device, nvmlTemperatureSensors_t, unsigned* degrees) {
  return ASK(device).into(degrees);
}
Status nvmlDeviceGetTemperatureV(Device device, nvmlTemperature_t* reading) {
  return reading->version != nvmlTemperature_v1 ? NVML_ERROR_ARGUMENT_VERSION_MISMATCH
                                                : ASK(device).into(&reading->temperature);
}
Status nvmlDeviceGetFanSpeed(Device device, unsigned* percent) { return ASK(device).into(percent); }
Status nvmlDeviceGetPowerUsage(Device device, unsigned* power) { return ASK(device).into(power); }
Status nvmlDeviceGetEnforcedPowerLimit(Device device, unsigned* power) { return ASK(device).into(power); }
Status nvmlDeviceGetPowerManagementLimit(Device device, unsigned* power) { return ASK(device).into(power); }
Status nvmlDeviceGetTotalEnergyConsumption(Device device, unsigned long long* energy) {
  return ASK(device).into(energy);
}
Status nvmlDeviceGetClockInfo(Device device, nvmlClockType_t clock, unsigned* megahertz) {
  return ASK(device, clock).into(megahertz);
}
Status nvmlDeviceGetCurrentClocksEventReasons(Device device, unsigned long long* reasons) {
  return ASK(device).into(reasons);
}
Status nvmlDeviceGetCurrentClocksThrottleReasons(Device device, unsigned long long* reasons) {
  return ASK(device).into(reasons);
}
Status nvmlDeviceGetTotalEccErrors(Device device, nvmlMemoryErrorType_t kind, nvmlEccCounterType_t,
                                   unsigned long long* count) {
  return ASK(device, kind).into(count);
}
Status nvmlDeviceGetMemoryErrorCounter(Device device, nvmlMemoryErrorType_t kind, nvmlEccCounterType_t,
                                       nvmlMemoryLocation_t, unsigned long long* count) {
  return ASK(device, kind).into(count);
}
Status nvmlDeviceGetRemappedRows(Device device, unsigned* corrected, unsigned* uncorrected, unsigned* pending,
                                 unsigned* failed) {
  return ASK(device).into(corrected, uncorrected, pending, failed);
}

Status nvmlDeviceGetFieldValues(Device device, int count, nvmlFieldValue_t* values) {
  std::vector<unsigned> ids;
  for (const nvmlFieldValue_t& field : std::span(values, count)) {
    ids.push_back(field.fieldId);
  }
  Reply reply = ASK(device, ids);
  for (nvmlFieldValue_t& field : std::span(values, count)) {
    // The rest of the union is not cleared, to catch a reader that ignores the type.
    field.value.ullVal = ~0ULL;
    field.valueType = NVML_VALUE_TYPE_UNSIGNED_INT;
    reply.into(&field.nvmlReturn, &field.value.uiVal);
  }
  return reply;
}

Status nvmlDeviceGetComputeRunningProcesses(Device device, unsigned* count, nvmlProcessInfo_v1_t* list) {
  return list_processes(ASK(device), count, list);
}
Status nvmlDeviceGetComputeRunningProcesses_v2(Device device, unsigned* count, nvmlProcessInfo_v2_t* list) {
  return list_processes(ASK(device), count, list);
}
Status nvmlDeviceGetComputeRunningProcesses_v3(Device device, unsigned* count, nvmlProcessInfo_t* list) {
  return list_processes(ASK(device), count, list);
}
Status nvmlDeviceGetMPSComputeRunningProcesses(Device device, unsigned* count, nvmlProcessInfo_v1_t* list) {
  return list_processes(ASK(device), count, list);
}
Status nvmlDeviceGetMPSComputeRunningProcesses_v2(Device device, unsigned* count,
                                                  nvmlProcessInfo_v2_t* list) {
  return list_processes(ASK(device), count, list);
}
Status nvmlDeviceGetMPSComputeRunningProcesses_v3(Device device, unsigned* count, nvmlProcessInfo_t* list) {
  return list_processes(ASK(device), count, list);
}
Status nvmlDeviceGetRunningProcessDetailList(Device device, nvmlProcessDetailList_t* list) {
  if (list->version != nvmlProcessDetailList_v1) {
    return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
  }
  Reply reply = ASK(device, list->mode);
  return reply.rows(list->procArray, &list->numProcArrayEntries, [&](nvmlProcessDetail_v1_t& each) {
    each = {};
    reply.into(&each.pid, &each.usedGpuMemory, &each.gpuInstanceId, &each.computeInstanceId);
  });
}
Status nvmlDeviceGetProcessesUtilizationInfo(Device device, nvmlProcessesUtilizationInfo_t* list) {
  if (list->version != nvmlProcessesUtilizationInfo_v1) {
    return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
  }
  Reply reply = ASK(device, list->lastSeenTimeStamp);
  return reply.rows(list->procUtilArray, &list->processSamplesCount,
                    [&](nvmlProcessUtilizationInfo_v1_t& each) {
                      each = {};
                      reply.into(&each.pid, &each.timeStamp, &each.smUtil);
                    });
}
Status nvmlDeviceGetGraphicsRunningProcesses(Device device, unsigned* count, nvmlProcessInfo_v1_t* list) {
  return list_processes(ASK(device), count, list);
}
Status nvmlDeviceGetGraphicsRunningProcesses_v2(Device device, unsigned* count, nvmlProcessInfo_v2_t* list) {
  return list_processes(ASK(device), count, list);
}
Status nvmlDeviceGetGraphicsRunningProcesses_v3(Device device, unsigned* count, nvmlProcessInfo_t* list) {
  return list_processes(ASK(device), count, list);
}
Status nvmlDeviceGetProcessUtilization(Device device, nvmlProcessUtilizationSample_t* samples,
                                       unsigned* count, unsigned long long since) {
  Reply reply = ASK(device, since);
  return reply.rows(samples, count, [&](nvmlProcessUtilizationSample_t& each) {
    each = {};
    reply.into(&each.pid, &each.timeStamp, &each.smUtil);
  });
}

Status nvmlGpmQueryDeviceSupport(Device device, nvmlGpmSupport_t* support) {
  return support->version != NVML_GPM_SUPPORT_VERSION ? NVML_ERROR_ARGUMENT_VERSION_MISMATCH
                                                      : ASK(device).into(&support->isSupportedDevice);
}
Status nvmlGpmSampleAlloc(nvmlGpmSample_t* sample) { return ASK().into(sample); }
Status nvmlGpmSampleFree(nvmlGpmSample_t sample) { return ASK(sample); }
Status nvmlGpmSampleGet(Device device, nvmlGpmSample_t sample) { return ASK(device, sample); }
Status nvmlGpmMigSampleGet(Device device, unsigned, nvmlGpmSample_t sample) { return ASK(device, sample); }
Status nvmlGpmMetricsGet(nvmlGpmMetricsGet_t* wanted) {
  if (wanted->version != NVML_GPM_METRICS_GET_VERSION) {
    return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
  }
  const std::span metrics(wanted->metrics, wanted->numMetrics);
  std::vector<unsigned> ids;
  for (const nvmlGpmMetric_t& metric : metrics) {
    ids.push_back(metric.metricId);
  }
  Reply reply = ASK(wanted->sample1, wanted->sample2, ids);
  for (nvmlGpmMetric_t& metric : metrics) {
    reply.into(&metric.nvmlReturn, &metric.value);
  }
  return reply;
}

Status nvmlEventSetCreate(nvmlEventSet_t* events) { return ASK().into(events); }
Status nvmlEventSetFree(nvmlEventSet_t events) { return ASK(events); }
Status nvmlDeviceGetSupportedEventTypes(Device device, unsigned long long* mask) {
  return ASK(device).into(mask);
}
Status nvmlDeviceRegisterEvents(Device device, unsigned long long mask, nvmlEventSet_t events) {
  return ASK(device, mask, events);
}
Status nvmlEventSetWait_v2(nvmlEventSet_t events, nvmlEventData_t* event, unsigned timeout_ms) {
  return ASK(events, timeout_ms)
      .into(&event->device, &event->eventType, &event->eventData, &event->gpuInstanceId,
            &event->computeInstanceId);
}
