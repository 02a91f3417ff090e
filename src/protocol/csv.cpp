#include "protocol/csv.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "base/text.h"
#include "protocol/suggestion.h"
#include "protocol/text_file.h"

namespace stoker::csv {
namespace {

using Record = std::vector<std::string>;

std::string_view without_padding(std::string_view text) {
  constexpr std::string_view kNoBreakSpace = "\u00A0";
  text = trim(text);
  while (text.starts_with(kNoBreakSpace)) {
    text = trim(text.substr(kNoBreakSpace.size()));
  }
  while (text.ends_with(kNoBreakSpace)) {
    text = trim(text.substr(0, text.size() - kNoBreakSpace.size()));
  }
  return text;
}

// Splits text into records, as RFC 4180 says.
struct Scanner {
  std::string_view rest;
  char separator = ',';
  int line = 1;

  Result<Record> next() {
    Record record;
    for (bool more = true; more;) {
      record.push_back(TRY(next_cell(record.size() + 1)));
      more = rest.starts_with(separator);
      rest.remove_prefix(rest.empty() ? 0 : 1);
    }
    ++line;
    return record;
  }

  Result<std::string> next_cell(std::size_t position) {
    rest.remove_prefix(std::min(rest.find_first_not_of(' '), rest.size()));
    const bool is_quoted = rest.starts_with('"');
    const std::string quoted = is_quoted ? TRY(quoted_part(position)) : "";
    const auto ends_it = [this](char letter) { return letter == separator || letter == '\n'; };
    const std::string_view plain(rest.begin(), std::ranges::find_if(rest, ends_it));
    rest.remove_prefix(plain.size());
    if (is_quoted && !trim(plain).empty()) {
      return fail(ErrorCode::InvalidInput, "column {}: {} follows its closing quote; double each inner quote",
                  position, quote(plain));
    }
    return std::string(without_padding(is_quoted ? quoted : plain));
  }

  Result<std::string> quoted_part(std::size_t position) {
    std::string text;
    while (rest.starts_with('"')) {
      const std::size_t end = rest.find('"', 1);
      if (end == std::string_view::npos) {
        return fail(ErrorCode::InvalidInput, "column {}: its quote is never closed; add the closing one",
                    position);
      }
      text += rest.substr(1, end - 1);
      rest.remove_prefix(end + 1);
      text += rest.starts_with('"') ? "\"" : "";
    }
    line += static_cast<int>(std::ranges::count(text, '\n'));
    return text;
  }
};

// "CPU Milli" is cpu_milli.
Record as_headings(Record record) {
  for (std::string& cell : record) {
    cell = to_lower(cell);
    std::ranges::replace_if(cell, [](char letter) { return letter == ' ' || letter == '-'; }, '_');
  }
  return record;
}

struct Header {
  Record headings;
  Scanner scanner;  // just past it
  int line = 1;
  std::vector<std::string_view> missing;
};

// The first line that names every required column, or else the one that names most.
Header find_header(std::string_view text, std::span<const Column> columns) {
  std::optional<Header> best;
  for (int line = 1; line <= kMaxTitleLines; ++line) {
    for (const char separator : {',', ';', '\t', '|'}) {
      Header header{.scanner = {text, separator, line}, .line = line};
      header.headings = as_headings(header.scanner.next().value_or(Record()));
      for (const Column& column : columns) {
        if (column.required && std::ranges::count(header.headings, column.name) == 0) {
          header.missing.push_back(column.name);
        }
      }
      if (header.missing.empty()) {
        return header;
      }
      if (!best || header.missing.size() < best->missing.size()) {
        best = std::move(header);
      }
    }
    text = cut(text, '\n').second;
  }
  return *best;
}

Result<> check_header(const Header& header, std::span<const Column> columns) {
  if (!header.missing.empty()) {
    return fail(ErrorCode::InvalidInput, "no header names the column{} {}; check the file, or add {}",
                header.missing.size() == 1 ? "" : "s", fmt::join(header.missing, ", "),
                header.missing.size() == 1 ? "it" : "them");
  }
  for (const Column& column : columns) {
    if (std::ranges::count(header.headings, column.name) > 1) {
      return fail(ErrorCode::InvalidInput, "{}: two columns have this name; keep one", column.name);
    }
  }
  return {};
}

std::size_t used_width(const Record& record) {
  std::size_t width = record.size();
  while (width > 0 && record[width - 1].empty()) {
    --width;
  }
  return width;
}

// Nothing for an empty row, or for the header again, as in files that were joined.
Result<std::optional<Record>> next_row(Scanner& scanner, const Record& headings) {
  Record record = TRY(scanner.next());
  if (used_width(record) > headings.size()) {
    return fail(ErrorCode::InvalidInput,
                "column {}: the header has only {} columns; put a value in quotes if it holds {}",
                used_width(record), headings.size(), quote(std::string(1, scanner.separator)));
  }
  record.resize(headings.size());
  if (used_width(record) == 0 || as_headings(record) == headings) {
    return std::nullopt;
  }
  return record;
}

}  // namespace

Result<Table> Table::read(std::string_view bytes, std::string_view file, std::span<const Column> columns) {
  if (bytes.starts_with("PK\x03\x04")) {
    return fail(ErrorCode::InvalidInput, "{}: it is a workbook or an archive; save the sheet as CSV", file);
  }
  const std::string text = TRY(decode_text_file(bytes, file));
  Header header = find_header(text, columns);
  TRY(check_header(header, columns).context(fmt::format("{}:{}", file, header.line)));

  Table table;
  table.file_ = file;
  table.columns_ = columns;
  while (!header.scanner.rest.empty()) {
    const int line = header.scanner.line;
    const auto record =
        TRY(next_row(header.scanner, header.headings).context(fmt::format("{}:{}", file, line)));
    if (!record) {
      continue;
    }
    if (table.rows() == kMaxRows) {
      return fail(ErrorCode::InvalidInput, "{}: it has more than {} rows; use a part of it", file, kMaxRows);
    }
    table.lines_.push_back(line);
    for (const Column& column : columns) {
      const auto position = std::ranges::find(header.headings, column.name) - header.headings.begin();
      table.cells_.push_back(position < std::ssize(*record) ? *(record->begin() + position) : "");
    }
  }
  if (table.rows() == 0) {
    return fail(ErrorCode::InvalidInput, "{}:{}: no row follows the header; add some", file, header.line);
  }
  table.learn_number_style(header.scanner.separator);
  return table;
}

void Table::learn_number_style(char separator) {
  // Where commas part the cells, the decimal mark is seldom one: so "12,000" is grouped, and 16.384 is not.
  const bool has_commas = separator == ',';
  bool has_points = false;
  for (std::size_t index = 0; index < cells_.size(); ++index) {
    const Holds holds = columns_[index % columns_.size()].holds;
    if (holds != Holds::Text) {
      style_.learn(cells_[index], holds == Holds::WholeNumbers && !has_commas);
      has_points = has_points || cells_[index].contains('.');
    }
  }
  if (has_commas && !has_points && !style_.is_known()) {
    style_.assume_decimal_point();
  }
}

const std::string& Table::text(std::size_t row, std::size_t column) const {
  return cells_[row * columns_.size() + column];
}

Result<std::string> Table::name(std::size_t row, std::size_t column) const {
  if (text(row, column).empty()) {
    return refuse(row, column, "it is empty; fill it in, or remove the row");
  }
  return text(row, column);
}

Result<double> Table::number(std::size_t row, std::size_t column, std::int64_t least,
                             std::int64_t most) const {
  const Result<double> value = style_.read(TRY(name(row, column)));
  if (!value) {
    return refuse(row, column, value.error().message);
  }
  if (*value < static_cast<double>(least) || *value > static_cast<double>(most)) {
    return refuse(row, column,
                  fmt::format("{} is out of range; use {} to {}", quote(text(row, column)), least, most));
  }
  return *value;
}

Result<std::int64_t> Table::whole_number(std::size_t row, std::size_t column, std::int64_t least,
                                         std::int64_t most) const {
  const double value = TRY(number(row, column, least, most));
  if (value != std::floor(value)) {
    return refuse(row, column, fmt::format("{} is not a whole number; round it", quote(text(row, column))));
  }
  return static_cast<std::int64_t>(value);
}

Failure Table::refuse(std::size_t row, std::size_t column, std::string_view cause) const {
  return fail(ErrorCode::InvalidInput, "{}:{}: {}: {}", file_, lines_[row], columns_[column].name, cause);
}

std::string to_cell(std::string_view text) {
  std::string cell = text.find_first_of("=+-@") == 0 ? "'" : "";
  for (const char letter : text) {
    cell.append(letter == '"' ? 2 : 1, letter);
  }
  return text.find_first_of(",\"\n") == std::string_view::npos ? cell : fmt::format("\"{}\"", cell);
}

}  // namespace stoker::csv
