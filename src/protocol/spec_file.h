#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "core/model/spec.h"
#include "protocol/document.h"

namespace stoker {

constexpr std::size_t kMaxSpecsInFile = 1000;

// What the command line changes in a file's specs.
struct SpecOverrides {
  std::optional<std::string> name;    // renames a file's only spec, or picks one of several
  std::vector<std::string> settings;  // FIELD=VALUE or FIELD.KEY=VALUE, for every spec
};

// The specs in a file's documents, each of which is a spec or a list of them. All are valid, and no two have
// the same name.
Result<std::vector<EndpointSpec>> read_specs(std::vector<doc::Value> documents, std::string_view file,
                                             const SpecOverrides& overrides = {});

}  // namespace stoker
