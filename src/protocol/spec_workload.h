#pragma once

#include <cstddef>

#include "core/model/spec.h"
#include "protocol/fields.h"

// The fields that every kind of spec has.
namespace stoker {

constexpr Bytes kMaxCommandAndEnvSize = kibibytes(64);
constexpr Bytes kMaxPackageListSize = kibibytes(64);
constexpr std::size_t kMaxImageSteps = 32;
constexpr std::size_t kMaxVolumes = 32;
constexpr std::size_t kMaxLabels = 64;

doc::Fields workload_fields(Workload& workload);

// Checks the rules that span its fields, once they have been read from `spec`.
Result<> finish_workload(const doc::Input& spec, Workload& workload);

doc::Format<doc::TextMap> labels_format();

}  // namespace stoker
