#include "protocol/gpu_helper_messages.h"

#include "protocol/model_fields.h"

namespace stoker {

BOOST_DESCRIBE_ENUM(ErrorCode, InvalidInput, Unauthenticated, Forbidden, NotFound, Conflict, TooLarge,
                    Unsatisfiable, Overloaded, Unavailable, Timeout, Internal)
BOOST_DESCRIBE_STRUCT(Error, (), (code, message))
BOOST_DESCRIBE_STRUCT(DeviceNode, (), (path, major, minor))
BOOST_DESCRIBE_STRUCT(NodeGpu, (), (gpu, device))
BOOST_DESCRIBE_STRUCT(GpuProcess, (), (pid, memory, compute_pct))
BOOST_DESCRIBE_STRUCT(GpuSample, (), (reading, processes, fault))
BOOST_DESCRIBE_STRUCT(XidEvent, (), (uuid, xid, slice))
BOOST_DESCRIBE_STRUCT(CutSlice, (), (slice, uuid, devices, processes))

namespace helper {

BOOST_DESCRIBE_STRUCT(Brief, (), (nvml_library, cuda_library, devices, pci_devices, proc, index, uuid))
BOOST_DESCRIBE_STRUCT(Started, (), ())
BOOST_DESCRIBE_STRUCT(Done, (), ())
BOOST_DESCRIBE_STRUCT(Failed, (), (error))
BOOST_DESCRIBE_STRUCT(Surveyed, (), (driver_version, driver_folder, gpus, checkpoints, checkpoints_note))
BOOST_DESCRIBE_STRUCT(Described, (), (gpus))
BOOST_DESCRIBE_STRUCT(Sampled, (), (sample))
BOOST_DESCRIBE_STRUCT(Listed, (), (slices))
BOOST_DESCRIBE_STRUCT(Scrubbed, (), (memory))
BOOST_DESCRIBE_STRUCT(Survey, (), ())
BOOST_DESCRIBE_STRUCT(Describe, (), ())
BOOST_DESCRIBE_STRUCT(Wire, (), (gpus))
BOOST_DESCRIBE_STRUCT(Sample, (), ())
BOOST_DESCRIBE_STRUCT(List, (), ())
BOOST_DESCRIBE_STRUCT(Cut, (), (slice))
BOOST_DESCRIBE_STRUCT(Destroy, (), (slice))
BOOST_DESCRIBE_STRUCT(SetMigMode, (), (on))
BOOST_DESCRIBE_STRUCT(Diagnose, (), ())
BOOST_DESCRIBE_STRUCT(Scrub, (), ())
BOOST_DESCRIBE_STRUCT(Probed, (),
                      (driver, checkpoints, checkpoints_note, gpus, warnings, samples, scrubbed, took))

}  // namespace helper

STOKER_JSON(helper::Brief);
STOKER_JSON(helper::Request);
STOKER_JSON(helper::Reply);
STOKER_JSON(helper::Probed);

}  // namespace stoker
