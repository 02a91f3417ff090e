#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "core/model/spec.h"
#include "protocol/document.h"

namespace stoker {

constexpr std::size_t kMaxSpecsInFile = 1000;

// What the command line changes in the specs that a command takes.
struct SpecOverrides {
  std::optional<std::string> name;    // renames the only one, or picks one of several
  std::vector<std::string> settings;  // FIELD=VALUE or FIELD.KEY=VALUE, for every one
};

template <typename Spec>
struct SpecsOfFile {
  std::vector<Spec> specs;
  std::string left;  // a sentence on the specs of the other kind, if there are any
};

// The specs of one kind, EndpointSpec or JobSpec, in a file's documents, each of which is a spec or a list of
// them. There is at least one, all are valid, and no two of either kind have the same name.
template <typename Spec>
Result<SpecsOfFile<Spec>> read_specs(std::vector<doc::Value> documents, std::string_view file,
                                     const SpecOverrides& overrides = {});

// Sets FIELD=VALUE or FIELD.KEY=VALUE. Errors, now or when the spec is read, name `flag`.
Result<> apply_setting(doc::Value& spec, std::string_view setting, const std::string& flag);

}  // namespace stoker
