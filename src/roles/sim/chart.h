#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "base/units.h"

// Charts as inline SVG. They escape every text that they are given, and their axes start at zero.
namespace stoker::sim {

// For HTML's text and attributes.
std::string escape(std::string_view text);

struct Point {
  double x = 0;
  double y = 0;
};

struct Line {
  std::string name;
  std::vector<Point> points;
};

std::string line_chart(const std::vector<Line>& lines, std::string_view x_title, std::string_view y_title);

struct Bars {
  std::string name;
  std::vector<double> values;  // one for each label
};

std::string bar_chart(const std::vector<std::string>& labels, const std::vector<Bars>& series,
                      std::string_view title);

struct Span {
  double from = 0;
  double to = 0;
  std::size_t kind = 0;  // a position in the legend
  std::string hint;      // shown under the pointer
};

struct Lane {
  std::string name;
  std::vector<Span> spans;
};

std::string timeline(const std::vector<Lane>& lanes, const std::vector<std::string>& legend,
                     std::string_view x_title);

// The unit in which an axis of that length reads best.
struct TimeAxis {
  explicit TimeAxis(Duration length);
  double operator()(Duration time) const { return std::chrono::duration<double>(time) / unit; }

  Duration unit = 1s;
  std::string_view title = "seconds";
};

}  // namespace stoker::sim
