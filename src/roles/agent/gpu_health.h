#pragma once

#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "platform/os/file.h"
#include "protocol/gpu_records.h"

namespace stoker {

// Which of the node's GPUs may be used. A GPU goes from faulty, to quarantined once the server says so, to
// released, and is well again only when it has passed a diagnostic. All of that outlasts the agent.
class GpuHealth {
 public:
  GpuHealth(Path file, std::function<void(const GpuFault&)> report);

  // Blames each GPU that was there at the last start with the same `selection`, and is not now.
  void take_roll(const std::string& selection, const std::vector<std::string>& present);

  // Does nothing if the GPU is out of use already. `remedy` is a sentence without its full stop.
  void raise(const std::string& gpu, std::string_view cause, std::string_view remedy);
  void raise(const std::string& gpu, std::string reason);  // that has its remedy in it
  void obey(const std::vector<std::string>& quarantined);
  void passed_diagnostic(const std::string& gpu);

  std::optional<std::string> refusal(const std::string& gpu) const;
  bool awaits_diagnostic(const std::string& gpu) const;
  const std::vector<GpuFault>& faults() const { return record_.faults; }

 private:
  void save() const;

  Path file_;
  std::function<void(const GpuFault&)> report_;
  GpuHealthRecord record_;
  std::set<std::string> quarantined_;
};

}  // namespace stoker
