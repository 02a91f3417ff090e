#pragma once

#include <string>
#include <string_view>

#include "base/result.h"

// JSON for the model's and the protocols' types. They are instantiated in this folder's sources, so that no
// other folder compiles a JSON library.
//
// Fields have their C++ names and enumerators are in lower snake case. Ids are text, times are RFC 3339,
// durations are microseconds, and Bytes, MilliCpu and MilliGpu are integers. A missing field keeps its
// default and an unknown one is ignored, so that neighbouring versions understand each other.
namespace stoker {

template <typename T>
std::string to_json(const T& value);

template <typename T>
Result<T> from_json(std::string_view text);

// The JSON name of an enumerator.
template <typename Enum>
std::string enum_name(Enum value);

template <typename Enum>
Result<Enum> enum_from_name(std::string_view name);

}  // namespace stoker
