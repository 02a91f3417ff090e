#include "roles/agent/unreported.h"

#include "base/text.h"
#include "base/unit_text.h"
#include "platform/os/log.h"

namespace stoker {

Unreported::Unreported(Path file) : file_(std::move(file)) {
  if (path_exists(file_)) {
    log::if_failed(
        load().context(fmt::format("{} is damaged, so a job that had ended may run again", file_)));
    remove_file_if_done();
  }
}

Result<> Unreported::load() {
  const std::string text = TRY(read_file(file_));
  for (const std::string_view line : split(trim(text), '\n')) {
    const FromAgent message = TRY(from_json<FromAgent>(line));
    if (const auto* batch = std::get_if<LogBatch>(&message)) {
      add(*batch);
    } else if (const auto* status = std::get_if<ReplicaStatus>(&message)) {
      add(*status);
    }
  }
  return {};
}

void Unreported::add(const LogBatch& batch) {
  if (batch.lines.empty()) {
    return;
  }
  logs_.push_back({batch, Bytes{std::ssize(to_json(FromAgent(batch)))}});
  logs_size_ += logs_.back().size;
  while (logs_size_ > kMaxLogs) {
    if (!std::exchange(has_dropped_, true)) {
      log::warning("only the last {} of output are kept for the server", to_rough_text(kMaxLogs));
    }
    logs_size_ -= logs_.front().size;
    logs_.pop_front();
  }
}

void Unreported::add(const ReplicaStatus& ended) {
  exits_.insert_or_assign(ended.replica, ended);
}

void Unreported::confirm(const LogsStored& stored) {
  const auto is_stored = [&](const Lines& lines) {
    return lines.batch.sandbox == stored.sandbox && lines.batch.lines.back().number <= stored.up_to;
  };
  for (const Lines& lines : logs_) {
    logs_size_ -= is_stored(lines) ? lines.size : Bytes{};
  }
  if (std::erase_if(logs_, is_stored) > 0) {
    remove_file_if_done();
  }
}

void Unreported::confirm(ReplicaId replica) {
  if (exits_.erase(replica) > 0) {
    remove_file_if_done();
  }
}

void Unreported::remove_file_if_done() const {
  if (empty()) {
    log::if_failed(remove_tree(file_));
  }
}

// Exits go first, since they matter most and reading stops at any damage.
Result<> Unreported::save() const {
  std::string text;
  for (const auto& [replica, status] : exits_) {
    text += to_json(FromAgent(status)) + '\n';
  }
  for (const Lines& lines : logs_) {
    text += to_json(FromAgent(lines.batch)) + '\n';
  }
  return text.empty() ? Result<>() : replace_file(file_, text, 0600, Sync::Yes);
}

}  // namespace stoker
