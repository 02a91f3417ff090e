#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include "platform/os/file.h"
#include "roles/keeper/log_buffer.h"
#include "roles/keeper/output_pipe.h"

namespace stoker {
namespace {

using testing::ElementsAre;

std::vector<std::string> lines_of(const std::string& output) {
  EventLoop loop;
  auto [ours, theirs] = OutputPipe::make_pipe(getuid()).value();
  std::vector<std::string> lines;
  OutputPipe pipe(loop, std::move(ours), {[&](LogLine line) { lines.push_back(std::move(line.text)); }});
  EXPECT_TRUE(write_all(theirs.get(), output));
  pipe.finish();
  return lines;
}

TEST(OutputPipe, EndsLinesAsATerminalWouldShowThem) {
  EXPECT_THAT(lines_of("a\r\nb\n\n\r10%\r20%\nlast"), ElementsAre("a", "b", "", "10%", "20%", "last"));
}

TEST(OutputPipe, GivesValidTextOfBoundedLength) {
  EXPECT_THAT(lines_of("a\xff\n"), ElementsAre("a\uFFFD"));
  const std::string almost(kMaxLogLineBytes - 1, 'x');
  EXPECT_THAT(lines_of(almost + "\u20AC\n"), ElementsAre(almost, "\u20AC"));
}

using Parts = std::tuple<std::string, std::string, LineEnd>;

// Each of `writes` is read before the next is written.
std::vector<Parts> parts_of(const std::vector<std::string>& writes) {
  EventLoop loop;
  auto [ours, theirs] = OutputPipe::make_pipe(getuid()).value();
  std::vector<Parts> parts;
  OutputPipe pipe(loop, std::move(ours),
                  {[&](const LogLine& line) { parts.emplace_back(line.lead, line.text, line.end); }});
  for (const std::string& written : writes) {
    EXPECT_TRUE(write_all(theirs.get(), written));
    pipe.finish();
  }
  return parts;
}

TEST(OutputPipe, RecordsHowEachLineEnded) {
  EXPECT_THAT(parts_of({"a\r\n\n\r10%\r20%\n\r\nlast"}),
              ElementsAre(Parts("", "a", LineEnd::ReturnNewline), Parts("", "", LineEnd::Newline),
                          Parts("\r", "10%", LineEnd::Return), Parts("", "20%", LineEnd::Newline),
                          Parts("\r\n", "last", LineEnd::None)));
}

TEST(OutputPipe, KeepsTheLateHalfOfACrlfAndBreaksThatEndNothing) {
  EXPECT_THAT(parts_of({"a\r", "\nb\n\r"}),
              ElementsAre(Parts("", "a", LineEnd::Return), Parts("\n", "b", LineEnd::Newline),
                          Parts("\r", "", LineEnd::None)));
}

class Buffer : public testing::Test {
 protected:
  EventLoop loop_;
  std::vector<LogLine> sent_;
  LogBuffer buffer_{loop_, [this](const std::vector<LogLine>& lines) {
                      sent_.insert(sent_.end(), lines.begin(), lines.end());
                    }};
};

TEST_F(Buffer, KeepsLinesUntilTheyAreStored) {
  buffer_.add("r", LogStream::Stdout, "one");
  buffer_.add("r", LogStream::Stdout, "two");
  buffer_.flush();
  buffer_.stored(1);
  sent_.clear();
  buffer_.resend();
  EXPECT_THAT(sent_, ElementsAre(testing::Field(&LogLine::text, "two")));
  buffer_.stored(2);
  EXPECT_TRUE(buffer_.empty());
}

TEST_F(Buffer, AFloodLosesItsOldestLinesAndSaysHowMany) {
  constexpr int kLines = 10'000;
  for (int i = 0; i < kLines; ++i) {
    buffer_.add("r", LogStream::Stdout, std::string(1000, 'x'));
  }
  buffer_.flush();
  EXPECT_LT(std::ssize(sent_), LogBuffer::kCapacity.value / 1000);
  EXPECT_THAT(sent_.front().text,
              testing::StartsWith(fmt::format("{} lines were dropped", kLines + 1 - sent_.size())));
  EXPECT_EQ(sent_.back().number, kLines);
}

TEST(PatientBuffer, HoldsAFloodBackAndLosesNothing) {
  constexpr int kLines = 10'000;
  EventLoop loop;
  std::size_t sent = 0;
  LogBuffer buffer(
      loop, [&](const std::vector<LogLine>& lines) { sent += lines.size(); }, LogBuffer::Flood::Wait);
  for (int i = 0; i < kLines; ++i) {
    buffer.add("r", LogStream::Stdout, std::string(1000, 'x'));
  }
  EXPECT_TRUE(buffer.holds_writers_back());
  buffer.flush();
  EXPECT_EQ(sent, kLines);
  buffer.stored(kLines);
  EXPECT_FALSE(buffer.holds_writers_back());
}

}  // namespace
}  // namespace stoker
