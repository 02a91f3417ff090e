#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "base/units.h"

// Results go to standard output, and progress to standard error.
namespace stoker::cli {

// Without escape sequences and control characters, other than newline and tab. Tenants write logs and error
// messages, and must not steer the terminal of whoever reads them.
std::string printable(std::string_view text);

// These add a newline. If the reader has gone, as after `| head`, they fail with no message.
Result<> print_result(std::string_view text);
Result<> print_json(std::string_view json);

void print_progress(std::string_view text);

// A failure that needs no more words.
Failure silent_failure(ErrorCode code = ErrorCode::Internal);

// Prints the error, and gives the exit code that it calls for.
int report(const Error& error);

// Bytes that arrive in parts: unchanged into a file or a pipe, and made printable for a terminal.
class BodyPrinter {
 public:
  explicit BodyPrinter(int fd);

  Result<> write(std::string_view part);
  Result<> write_breaks(std::string_view breaks);  // carriage returns and newlines, which a terminal gets too
  Result<> finish(bool is_text);                   // ends the line, if it is text or goes to a terminal

 private:
  int fd_;
  bool to_terminal_;
  bool line_is_open_ = false;
  std::string held_;  // what may be the start of a character
};

// How far long work has come: one line that is redrawn on a terminal, and a line now and then elsewhere.
class ProgressLine {
 public:
  ProgressLine();
  ProgressLine(const ProgressLine&) = delete;
  ~ProgressLine();

  void show(std::string_view text);

 private:
  bool to_terminal_;
  bool drawn_ = false;
  Time shown_;
};

// Aligns the columns. Each cell is cut to its first line.
std::string table(const std::vector<std::vector<std::string>>& rows);

// Puts `prefix` before every line.
std::string indented(std::string_view text, std::string_view prefix);

}  // namespace stoker::cli
