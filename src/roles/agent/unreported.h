#pragma once

#include <deque>
#include <map>

#include "platform/os/file.h"
#include "protocol/agent_messages.h"

namespace stoker {

// Exits and log lines that the server has yet to store, and that no keeper holds any more. An agent that ends
// its sandboxes while the server is away leaves them in a file, for the next agent to deliver.
class Unreported {
 public:
  static constexpr Bytes kMaxLogs = mebibytes(16);  // as JSON; past it the oldest lines go

  struct Lines {
    LogBatch batch;
    Bytes size;
  };

  // Reads what an earlier agent saved. What cannot be read is warned of, and given up.
  explicit Unreported(Path file);

  void add(const LogBatch& batch);
  void add(const ReplicaStatus& ended);

  // The server has it. The file goes with the last of it.
  void confirm(const LogsStored& stored);
  void confirm(ReplicaId replica);

  const std::deque<Lines>& logs() const { return logs_; }
  const std::map<ReplicaId, ReplicaStatus>& exits() const { return exits_; }
  bool empty() const { return logs_.empty() && exits_.empty(); }

  Result<> save() const;

 private:
  Result<> load();
  void remove_file_if_done() const;

  Path file_;
  std::deque<Lines> logs_;
  Bytes logs_size_;
  bool has_dropped_ = false;
  std::map<ReplicaId, ReplicaStatus> exits_;
};

}  // namespace stoker
