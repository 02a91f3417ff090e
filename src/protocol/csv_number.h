#pragma once

#include <string_view>

#include "base/result.h"

namespace stoker::csv {

// How one file writes numbers. 1.234 is a thousand and more in much of the world, so such a cell is read only
// if the file's other cells show which way it is meant.
class NumberStyle {
 public:
  // `whole`: its column has no fractions, so 16.384 can only be grouped.
  void learn(std::string_view cell, bool whole);
  void assume_decimal_point() { decimal_point_ = true; }
  bool is_known() const { return decimal_point_ || decimal_comma_; }

  // 12000, 12000.0, 1.2E4, 12,000, 12 000, 12'000 or 12.000,0
  Result<double> read(std::string_view cell) const;

 private:
  bool decimal_point_ = false;
  bool decimal_comma_ = false;
};

}  // namespace stoker::csv
