#include "cli/sim_output.h"

#include <fcntl.h>

#include "base/text.h"
#include "cli/console.h"

namespace stoker::cli {
namespace {

std::string to_plain_text(const sim::Report& report) {
  std::vector<std::string> parts;
  for (const sim::Section& section : report.sections) {
    if (section.text.empty() && section.rows.empty()) {
      continue;
    }
    if (const std::string words = printable(section.title + "\n" + section.text); !trim(words).empty()) {
      parts.emplace_back(trim(words));
    }
    if (!section.rows.empty()) {
      parts.emplace_back(trim(table(section.rows)));
    }
  }
  return fmt::format("{}", fmt::join(parts, "\n\n"));
}

}  // namespace

Result<std::string> read_sim_input(const Path& path) {
  Result<std::string> bytes = read_file(path, kMaxSimInputSize);
  if (!bytes) {
    bytes.error().code = ErrorCode::InvalidInput;
  }
  return bytes;
}

Result<> check_sim_output(const Path& path) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) {
    return fail(ErrorCode::InvalidInput, "cannot write {}: it is a folder; name a file", path);
  }
  if (path.has_parent_path() && !std::filesystem::is_directory(path.parent_path(), ignored)) {
    return fail(ErrorCode::InvalidInput, "cannot write {}: there is no folder {}; make it first", path,
                path.parent_path());
  }
  return {};
}

// In place, so that /dev/stdout and links work.
Result<> write_sim_output(const Path& path, std::string_view contents) {
  const Fd file = TRY(open_file(path, O_WRONLY | O_CREAT | O_TRUNC, 0666));
  return write_all(file.get(), contents).context(path.native());
}

Result<> deliver(const sim::Report& report, const SimOptions& options) {
  Result<> written = options.report.empty() ? Result<>() : write_sim_output(options.report, to_html(report));
  TRY(options.json ? print_json(doc::write_json(report.json)) : print_result(to_plain_text(report)));
  return written;
}

}  // namespace stoker::cli
