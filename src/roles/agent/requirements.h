#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/result.h"
#include "platform/os/file.h"

namespace stoker {

class Cgroup;

enum class Verdict : std::uint8_t { Good, Warning, Bad };

struct Finding {
  std::string subject;
  Verdict verdict = Verdict::Good;
  std::string detail;
  std::string next_step;  // unless it is good
};

Finding judge_cgroups(const Cgroup& base);

// Whether this machine can be a node, for `stoker doctor`. It leaves nothing behind.
std::vector<Finding> examine_machine(const Path& data_dir, const std::string& sandbox_subnet);

// The quick checks without which no sandbox could start, root first, as one error with the next steps.
Result<> check_requirements();

}  // namespace stoker
