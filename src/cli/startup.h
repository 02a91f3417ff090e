#pragma once

#include <string>
#include <vector>

#include "cli/up.h"
#include "roles/agent/options.h"

// How `up`, `server` and `agent` alike begin and end.
namespace stoker {

constexpr Duration kReplicasStop = 15s;  // for replicas to exit after Ctrl-C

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

// What the signals so far ask for.
class Shutdown {
 public:
  // Says whether the signal changes anything, and logs it if so.
  bool note(int signal);

  bool begun() const { return begun_; }
  bool stops_replicas() const { return stops_replicas_; }
  Duration time_for_calls() const;

 private:
  bool begun_ = false;
  bool stops_replicas_ = false;
};

}  // namespace stoker
