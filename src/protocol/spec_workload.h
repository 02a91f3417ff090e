#pragma once

#include <cstddef>
#include <cstdint>

#include "core/model/spec.h"
#include "protocol/fields.h"

// The fields that every kind of spec has.
namespace stoker {

constexpr Bytes kMaxCommandAndEnvSize = kibibytes(64);
constexpr Bytes kMaxPackageListSize = kibibytes(64);
constexpr std::size_t kMaxImageSteps = 32;
constexpr std::size_t kMaxVolumes = 32;
constexpr std::size_t kMaxLabels = 64;

enum class SpecKind : std::uint8_t { Endpoint, Job };

std::string_view kind_name(SpecKind kind);  // as a spec spells it

// Reads a whole spec, which must be of this kind and have a name.
Result<> read_spec_fields(const doc::Input& spec, SpecKind kind, const doc::Fields& fields);

doc::Fields workload_fields(Workload& workload, SpecKind kind);  // but for its resources
doc::Fields resource_fields(ResourceRequest& resources, Bytes most_memory);

// Checks the rules that span its fields, once they have been read from `spec`.
Result<> finish_workload(const doc::Input& spec, Workload& workload);

Result<> check_label_key(std::string_view key);
Result<> check_label_value(std::string_view value);
doc::Format<doc::TextMap> labels_format();

}  // namespace stoker
