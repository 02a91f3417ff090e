#pragma once

#include "core/model/gpu.h"
#include "protocol/fields.h"

namespace stoker {

// Every form of a spec's `gpu`: 2, 0.25, A100, H100:2, [A100, H100], or a mapping, which may name a slice.
doc::Format<GpuRequest> gpu_format(Bytes most_memory);

}  // namespace stoker
