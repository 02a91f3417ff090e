#pragma once

#include <optional>
#include <string>

#include "base/result.h"

namespace stoker::cli {

struct EndpointOptions {
  std::string name;
  std::optional<std::string> tier;  // to cool to
  bool json = false;
};

Result<> run_endpoint_list(const EndpointOptions& options);
Result<> run_endpoint_get(const EndpointOptions& options);
Result<> run_endpoint_delete(const EndpointOptions& options);
Result<> run_endpoint_cool(const EndpointOptions& options);

}  // namespace stoker::cli
