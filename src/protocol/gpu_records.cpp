#include "protocol/gpu_records.h"

#include "protocol/model_fields.h"

namespace stoker {

BOOST_DESCRIBE_STRUCT(GpuHealthRecord, (), (selection, present, faults, suspects))
BOOST_DESCRIBE_STRUCT(GpuTrace, (), (tenant, positions))
BOOST_DESCRIBE_STRUCT(GpuTraces, (), (traces))

STOKER_JSON(GpuHealthRecord);
STOKER_JSON(GpuTraces);

}  // namespace stoker
