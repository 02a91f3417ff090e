#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "platform/image/host_view.h"

namespace stoker {

// Where an installer looks for packages. What is empty was not set.
struct IndexSettings {
  std::string index;
  std::vector<std::string> extra_indexes;  // each a URL, or NAME=URL
  std::vector<std::string> find_links;     // each a URL or a folder
  std::optional<bool> no_index;
  std::string strategy;  // uv's name for how to choose among indexes
  std::vector<std::string> insecure_hosts;
  std::string certificate_file;
  std::string proxy;
  std::string timeout_seconds;
  std::string retries;
};

// What `pip install` would use, from pip's files and variables.
Result<IndexSettings> read_pip_settings(const HostView& host);

// Overrides `settings` with whatever uv's files and variables set.
Result<> apply_uv_settings(const HostView& host, IndexSettings& settings);

}  // namespace stoker
