#pragma once

#include <string>
#include <vector>

#include "cli/up.h"
#include "roles/agent/options.h"

// How `up`, `server` and `agent` alike begin and end.
namespace stoker {

// A data folder, held for as long as this lasts. One server and one agent may share a folder.
struct DataFolder {
  enum class User : std::uint8_t { Server, Agent, Both };

  // Also sets the process's umask and its limit on open files.
  static Result<DataFolder> claim(const Path& given, User user);

  Path path;  // absolute, with no link in it
  std::vector<Fd> locks;
};

// Less the data folder.
Result<AgentOptions> node_options(const NodeFlags& flags, const std::string& default_address);

// HOST of http://HOST:PORT.
std::string host_of(std::string_view url);

std::string describe_gpus(const Node& node);

// How long to wait for replicas and workers that were told to exit. Their keepers kill them before that.
Duration time_to_exit(Duration longest_grace);

// What the signals so far ask for.
class Shutdown {
 public:
  enum class Step : std::uint8_t {
    None,
    Drain,  // finish the calls, and then stop the replicas if `stops_replicas`
    CutShort,
  };

  // Says what the signal changes, and logs that.
  Step note(int signal, Time now);

  // Logs the wait for workers, if there is one.
  static void tell_of_wait(Duration longest_grace, std::string_view what_ctrl_c_does);

  bool begun() const { return begun_; }
  bool stops_replicas() const { return interrupted_.has_value(); }
  Duration time_for_calls() const;

 private:
  bool begun_ = false;
  std::optional<Time> interrupted_;
};

}  // namespace stoker
