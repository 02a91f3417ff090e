// MIG.

#include "nvml_exports.h"

namespace {

using fake::Reply;
using Compute = nvmlComputeInstance_t;
using Device = nvmlDevice_t;
using Instance = nvmlGpuInstance_t;
using Status = nvmlReturn_t;

template <typename Profile>
Reply& read_profile(Reply& reply, Profile* profile) {
  return reply.into(&profile->id, &profile->sliceCount, &profile->instanceCount,
                    &profile->multiprocessorCount);
}

// These lists take no size: the caller must have room for the most that the profile allows.
template <typename Handle>
Status list_handles(Reply reply, Handle* handles, unsigned* count) {
  if (handles == nullptr) {
    return NVML_ERROR_INVALID_ARGUMENT;
  }
  *count = ~0U;
  return reply.rows(handles, count, [&](Handle& each) { reply.into(&each); });
}

}  // namespace

Status nvmlDeviceGetMigMode(Device device, unsigned* current, unsigned* pending) {
  return ASK(device).into(current, pending);
}
Status nvmlDeviceSetMigMode(Device device, unsigned mode, Status* activation) {
  return ASK(device, mode).into(activation);
}

Status nvmlDeviceGetGpuInstanceProfileInfo(Device device, unsigned index,
                                           nvmlGpuInstanceProfileInfo_t* info) {
  Reply reply = ASK(device, index);
  *info = {};
  return read_profile(reply, info).into(&info->memorySizeMB);
}
Status nvmlDeviceGetGpuInstanceProfileInfoV(Device device, unsigned index,
                                            nvmlGpuInstanceProfileInfo_v2_t* info) {
  if (info->version != nvmlGpuInstanceProfileInfo_v2) {
    return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
  }
  Reply reply = ASK(device, index);
  *info = {.version = info->version};
  return read_profile(reply, info).into(&info->memorySizeMB, fake::Text(info->name, sizeof info->name));
}
Status nvmlDeviceGetGpuInstancePossiblePlacements_v2(Device device, unsigned profile,
                                                     nvmlGpuInstancePlacement_t* places, unsigned* count) {
  Reply reply = ASK(device, profile);
  if (places == nullptr) {
    return reply.into(count);
  }
  *count = ~0U;
  return reply.rows(places, count,
                    [&](nvmlGpuInstancePlacement_t& each) { reply.into(&each.start, &each.size); });
}
Status nvmlDeviceGetGpuInstanceRemainingCapacity(Device device, unsigned profile, unsigned* count) {
  return ASK(device, profile).into(count);
}

Status nvmlDeviceCreateGpuInstance(Device device, unsigned profile, Instance* instance) {
  return ASK(device, profile).into(instance);
}
Status nvmlDeviceCreateGpuInstanceWithPlacement(Device device, unsigned profile,
                                                const nvmlGpuInstancePlacement_t* place, Instance* instance) {
  return ASK(device, profile, place->start, place->size).into(instance);
}
Status nvmlDeviceGetGpuInstances(Device device, unsigned profile, Instance* instances, unsigned* count) {
  return list_handles(ASK(device, profile), instances, count);
}
Status nvmlDeviceGetGpuInstanceById(Device device, unsigned id, Instance* instance) {
  return ASK(device, id).into(instance);
}
Status nvmlGpuInstanceGetInfo(Instance instance, nvmlGpuInstanceInfo_t* info) {
  return ASK(instance).into(&info->device, &info->id, &info->profileId, &info->placement.start,
                            &info->placement.size);
}
Status nvmlGpuInstanceDestroy(Instance instance) { return ASK(instance); }

Status nvmlGpuInstanceGetComputeInstanceProfileInfo(Instance instance, unsigned index, unsigned engines,
                                                    nvmlComputeInstanceProfileInfo_t* info) {
  Reply reply = ASK(instance, index, engines);
  *info = {};
  return read_profile(reply, info);
}
Status nvmlGpuInstanceGetComputeInstanceProfileInfoV(Instance instance, unsigned index, unsigned engines,
                                                     nvmlComputeInstanceProfileInfo_v2_t* info) {
  if (info->version != nvmlComputeInstanceProfileInfo_v2) {
    return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
  }
  Reply reply = ASK(instance, index, engines);
  *info = {.version = info->version};
  return read_profile(reply, info);
}
Status nvmlGpuInstanceCreateComputeInstance(Instance instance, unsigned profile, Compute* compute) {
  return ASK(instance, profile).into(compute);
}
Status nvmlGpuInstanceGetComputeInstances(Instance instance, unsigned profile, Compute* list,
                                          unsigned* count) {
  return list_handles(ASK(instance, profile), list, count);
}
Status nvmlGpuInstanceGetComputeInstanceById(Instance instance, unsigned id, Compute* compute) {
  return ASK(instance, id).into(compute);
}
Status nvmlComputeInstanceGetInfo_v2(Compute compute, nvmlComputeInstanceInfo_t* info) {
  return ASK(compute).into(&info->device, &info->gpuInstance, &info->id, &info->profileId,
                           &info->placement.start, &info->placement.size);
}
Status nvmlComputeInstanceDestroy(Compute compute) { return ASK(compute); }

Status nvmlDeviceGetMaxMigDeviceCount(Device device, unsigned* count) { return ASK(device).into(count); }
Status nvmlDeviceGetMigDeviceHandleByIndex(Device device, unsigned index, Device* slice) {
  return ASK(device, index).into(slice);
}
Status nvmlDeviceIsMigDeviceHandle(Device device, unsigned* is_one) { return ASK(device).into(is_one); }
Status nvmlDeviceGetGpuInstanceId(Device slice, unsigned* id) { return ASK(slice).into(id); }
Status nvmlDeviceGetComputeInstanceId(Device slice, unsigned* id) { return ASK(slice).into(id); }
Status nvmlDeviceGetDeviceHandleFromMigDeviceHandle(Device slice, Device* device) {
  return ASK(slice).into(device);
}
