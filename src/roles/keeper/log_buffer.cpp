#include "roles/keeper/log_buffer.h"

#include <fmt/format.h>

#include <algorithm>

#include "platform/os/clock.h"

namespace stoker {
namespace {

constexpr Bytes kBatchSize = kibibytes(128);
// Gathers lines into batches, and keeps a flood to a small part of the server's time.
constexpr Duration kBatchGap = 20ms;
constexpr Duration kResendAfter = 2s;
constexpr Duration kServerPatience = 10s;

Bytes size_of(const LogLine& line) {
  return {static_cast<std::int64_t>(sizeof line + line.text.size())};
}

}  // namespace

void LogBuffer::add(const std::string& origin, LogStream stream, std::string text) {
  add({.origin = origin, .stream = stream, .text = std::move(text)});
}

void LogBuffer::add(LogLine line) {
  if (lines_.empty()) {
    last_progress_ = now();
  }
  line.number = ++last_added_;
  line.time = now();
  lines_.push_back(std::move(line));
  size_ += size_of(lines_.back());
  while (size_ > kCapacity && !holds_writers_back()) {
    drop_oldest();
  }
  if (!timer_.pending()) {
    timer_.after(kBatchGap, [this] { send_batch(); });
  }
}

bool LogBuffer::holds_writers_back() const {
  return flood_ == Flood::Wait && crowded() && now() - last_progress_ < kServerPatience;
}

void LogBuffer::drop_oldest() {
  size_ -= size_of(lines_.front());
  lines_.pop_front();
}

void LogBuffer::stored(std::int64_t up_to) {
  last_progress_ = now();
  last_stored_ = std::max(last_stored_, up_to);
  last_sent_ = std::max(last_sent_, last_stored_);
  while (!lines_.empty() && lines_.front().number <= last_stored_) {
    drop_oldest();
  }
  if (lines_.empty()) {
    timer_.cancel();
  } else if (last_stored_ == last_sent_) {
    timer_.after(kBatchGap, [this] { send_batch(); });
  }
}

// From the first that is not stored, since the answer to a later batch would also cover one that was lost.
void LogBuffer::flush() {
  last_sent_ = last_stored_;
  while (send_batch()) {
  }
}

void LogBuffer::resend() {
  last_sent_ = last_stored_;
  send_batch();
}

bool LogBuffer::send_batch() {
  auto line = std::ranges::upper_bound(lines_, last_sent_, {}, &LogLine::number);
  if (line == lines_.end()) {
    return false;
  }
  std::vector<LogLine> batch;
  if (const std::int64_t dropped = line->number - last_sent_ - 1; dropped > 0) {
    batch.push_back(
        {line->number - 1, line->time, line->origin, LogStream::Stoker,
         fmt::format("{} lines were dropped, since they came faster than they could be stored", dropped)});
  }
  for (Bytes size; line != lines_.end() && size < kBatchSize; ++line) {
    size += size_of(*line);
    batch.push_back(*line);
  }
  last_sent_ = batch.back().number;
  send_(std::move(batch));
  timer_.after(kResendAfter, [this] { resend(); });
  return true;
}

}  // namespace stoker
