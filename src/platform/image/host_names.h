#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "core/model/host_service.h"
#include "platform/image/host_view.h"

// How this machine turns names into addresses, in the form that a sandbox needs.
namespace stoker {

struct SandboxResolver {
  std::string resolv_conf;
  std::vector<HostService> services;  // the resolvers on loopback or link-local addresses
};

Result<SandboxResolver> read_resolver(const HostView& host);

class HostsFile {
 public:
  explicit HostsFile(std::string_view text);

  // Where `url` leads, if that is a loopback or link-local address. From then on `for_sandbox` has its name.
  std::optional<HostService> local_service(std::string_view url);

  const std::string& for_sandbox() const { return for_sandbox_; }

 private:
  std::string address_of(const std::string& name);

  std::map<std::string, std::string> addresses_;  // by name, only those that a sandbox cannot reach unaided
  std::string for_sandbox_;
};

}  // namespace stoker
