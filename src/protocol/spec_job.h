#pragma once

#include "core/model/spec.h"
#include "protocol/fields.h"

namespace stoker {

// Of one worker, and of one of its GPUs. A million of these add up within 64 bits.
constexpr Bytes kMostJobMemory = gibibytes(8 * 1024LL);

Result<JobSpec> read_job_spec(const doc::Value& document);

// With every default filled in.
doc::Value write_job_spec(JobSpec spec);

// A job that is only scheduled and never run, as in a scenario: it needs neither `kind` nor `command`. The
// mapping may also have the caller's `own` fields, which take the place of a job's fields of the same name.
// `name` is required unless it is one of them.
Result<JobSpec> read_job_outline(const doc::Input& mapping, const doc::Fields& own);

// Its name, the `own` fields that are not null, and those of its fields that differ from their defaults.
doc::Value write_job_outline(JobSpec spec, const doc::Fields& own);

}  // namespace stoker
