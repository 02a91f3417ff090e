#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "protocol/csv_number.h"

// Tables as programs and spreadsheets save them: in any Unicode encoding, with commas, semicolons or tabs,
// with titles above the header, and with columns in any order and letter case.
namespace stoker::csv {

constexpr std::size_t kMaxRows = 2'000'000;
constexpr int kMaxTitleLines = 100;

enum class Holds : std::uint8_t { Text, WholeNumbers, Numbers };

struct Column {
  std::string_view name;  // in lower case
  Holds holds = Holds::Text;
  bool required = true;
};

// The wanted columns of a file. A column is named by its position among those that were asked for.
class Table {
 public:
  // Fails if no row follows the header. `columns` must outlive the table.
  static Result<Table> read(std::string_view bytes, std::string_view file, std::span<const Column> columns);

  std::size_t rows() const { return lines_.size(); }

  // Empty if the file lacks the column.
  const std::string& text(std::size_t row, std::size_t column) const;
  Result<std::string> name(std::size_t row, std::size_t column) const;  // which must not be empty
  Result<double> number(std::size_t row, std::size_t column, std::int64_t least, std::int64_t most) const;
  Result<std::int64_t> whole_number(std::size_t row, std::size_t column, std::int64_t least,
                                    std::int64_t most) const;

  // "FILE:LINE: COLUMN: cause"
  Failure refuse(std::size_t row, std::size_t column, std::string_view cause) const;

 private:
  void learn_number_style(char separator);

  std::string file_;
  std::span<const Column> columns_;
  std::vector<int> lines_;
  std::vector<std::string> cells_;
  NumberStyle style_;
};

// In quotes if it needs them, and such that a spreadsheet does not take it for a formula.
std::string to_cell(std::string_view text);

}  // namespace stoker::csv
