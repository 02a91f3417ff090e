#include "roles/sim/chart.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/text.h"

namespace stoker::sim {
namespace {

constexpr double kWidth = 860;
constexpr double kRight = kWidth - 50;
constexpr double kTop = 34;     // below the legend
constexpr double kFooter = 44;  // for the ticks and the axis's title
constexpr double kLabelsWidth = 170;
constexpr double kLetterWidth = 7;
constexpr std::size_t kMaxLabelLength = 24;
constexpr std::size_t kMaxChartRows = 120;

// Okabe and Ito's, which people with any colour vision can tell apart.
constexpr std::array<std::string_view, 6> kColours{"#0072b2", "#e69f00", "#d55e00",
                                                   "#009e73", "#cc79a7", "#56b4e9"};

std::string_view colour(std::size_t position) {
  return kColours[position % kColours.size()];
}

// From zero to a round number, laid between two coordinates.
class Scale {
 public:
  Scale(double largest, double from, double to) : from_(from), to_(to) {
    const double rough_step = (largest > 0 ? largest : 1) / 6;
    const double power = std::pow(10, std::floor(std::log10(rough_step)));
    for (const double factor : {10, 5, 2, 1}) {
      step_ = factor * power >= rough_step ? factor * power : step_;
    }
    steps_ = std::max(1, static_cast<int>(std::ceil(largest / step_ - 1e-9)));
  }

  double operator()(double value) const { return from_ + (to_ - from_) * value / (step_ * steps_); }

  std::vector<double> ticks() const {
    std::vector<double> values;
    for (int step = 0; step <= steps_; ++step) {
      values.push_back(step * step_);
    }
    return values;
  }

 private:
  double from_;
  double to_;
  double step_ = 1;
  int steps_ = 1;
};

std::string text_at(double x, double y, std::string_view anchor, std::string_view text) {
  return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)", x, y, anchor, escape(text));
}

std::string box(Point corner, Point size, std::string_view fill, std::string_view hint) {
  return fmt::format(
      R"(<rect x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}" fill="{}"><title>{}</title></rect>)",
      corner.x, corner.y, size.x, size.y, fill, escape(hint));
}

std::string grid_line(Point from, Point to) {
  return fmt::format(R"(<line x1="{:.1f}" y1="{:.1f}" x2="{:.1f}" y2="{:.1f}" stroke="#dde1e7"/>)", from.x,
                     from.y, to.x, to.y);
}

std::string legend_of(const std::vector<std::string>& names, double left) {
  std::string svg;
  for (std::size_t position = 0; names.size() > 1 && position < names.size(); ++position) {
    svg += box({left, 8}, {12, 12}, colour(position), names[position]);
    svg += text_at(left + 17, 18, "start", names[position]);
    left += 36 + kLetterWidth * static_cast<double>(names[position].size());
  }
  return svg;
}

std::string x_axis(const Scale& x, double bottom, std::string_view title) {
  std::string svg;
  for (const double tick : x.ticks()) {
    svg += grid_line({x(tick), kTop}, {x(tick), bottom});
    svg += text_at(x(tick), bottom + 16, "middle", fmt::format("{:g}", tick));
  }
  return svg + text_at((x(0) + kRight) / 2, bottom + 36, "middle", title);
}

std::string row_label(double middle, const std::string& label) {
  const std::string shown =
      label.size() > kMaxLabelLength ? label.substr(0, kMaxLabelLength - 1) + "…" : label;
  return text_at(kLabelsWidth - 8, middle + 4, "end", shown);
}

std::string framed(std::string_view svg, double bottom, std::string_view title, std::size_t rows = 0) {
  const std::string note =
      rows > kMaxChartRows ? fmt::format("<p>The chart shows the first {} of {}.</p>\n", kMaxChartRows, rows)
                           : "";
  return fmt::format("<svg viewBox=\"0 0 {} {:.0f}\" role=\"img\" aria-label=\"{}\">{}</svg>\n{}", kWidth,
                     bottom + kFooter, escape(title), svg, note);
}

}  // namespace

std::string escape(std::string_view text) {
  std::string safe;
  for (const char letter : to_valid_utf8(text)) {
    if (std::string_view("&<>\"'").contains(letter)) {
      safe += fmt::format("&#{};", int{letter});
    } else {
      safe += letter;
    }
  }
  return safe;
}

std::string line_chart(const std::vector<Line>& lines, std::string_view x_title, std::string_view y_title) {
  constexpr double kLeft = 70;
  constexpr double kBottom = 290;
  Point largest;
  std::vector<std::string> names;
  for (const Line& line : lines) {
    names.push_back(line.name);
    for (const Point& point : line.points) {
      largest = {std::max(largest.x, point.x), std::max(largest.y, point.y)};
    }
  }
  const Scale x(largest.x, kLeft, kRight);
  const Scale y(largest.y, kBottom, kTop);
  std::string svg = legend_of(names, kLeft) + x_axis(x, kBottom, x_title);
  for (const double tick : y.ticks()) {
    svg += grid_line({kLeft, y(tick)}, {kRight, y(tick)});
    svg += text_at(kLeft - 6, y(tick) + 4, "end", fmt::format("{:g}", tick));
  }
  svg += fmt::format("<g transform=\"rotate(-90)\">{}</g>",
                     text_at(-(kTop + kBottom) / 2, 14, "middle", y_title));
  // The first is drawn last, on top.
  for (std::size_t position = lines.size(); position-- > 0;) {
    svg += fmt::format(R"(<polyline fill="none" stroke-width="1.6" stroke="{}" points=")", colour(position));
    for (const Point& point : lines[position].points) {
      svg += fmt::format("{:.1f},{:.1f} ", x(point.x), y(point.y));
    }
    svg += "\"/>";
  }
  return framed(svg, kBottom, y_title);
}

std::string bar_chart(const std::vector<std::string>& labels, const std::vector<Bars>& series,
                      std::string_view title) {
  constexpr double kBarHeight = 14;
  double largest = 0;
  std::vector<std::string> names;
  for (const Bars& bars : series) {
    names.push_back(bars.name);
    for (const double value : bars.values) {
      largest = std::max(largest, value);
    }
  }
  const Scale x(largest, kLabelsWidth, kRight);
  std::string rows;
  double top = kTop + 4;
  for (std::size_t row = 0; row < std::min(labels.size(), kMaxChartRows); ++row) {
    rows += row_label(top + kBarHeight * static_cast<double>(series.size()) / 2, labels[row]);
    for (std::size_t position = 0; position < series.size(); ++position) {
      const double value = series[position].values[row];
      rows += box({x(0), top}, {x(value) - x(0), kBarHeight - 2}, colour(position), names[position]);
      rows += text_at(x(value) + 4, top + 10, "start", fmt::format("{:.1f}", value));
      top += kBarHeight;
    }
    top += 8;
  }
  return framed(legend_of(names, kLabelsWidth) + x_axis(x, top, title) + rows, top, title, labels.size());
}

std::string timeline(const std::vector<Lane>& lanes, const std::vector<std::string>& legend,
                     std::string_view x_title) {
  constexpr double kLaneHeight = 20;
  double largest = 0;
  for (const Lane& lane : lanes) {
    for (const Span& span : lane.spans) {
      largest = std::max(largest, span.to);
    }
  }
  const Scale x(largest, kLabelsWidth, kRight);
  std::string rows;
  double top = kTop + 4;
  for (std::size_t row = 0; row < std::min(lanes.size(), kMaxChartRows); ++row) {
    rows += row_label(top + kLaneHeight / 2 - 3, lanes[row].name);
    for (const Span& span : lanes[row].spans) {
      const double width = std::max(x(span.to) - x(span.from), 1.5);
      rows += box({x(span.from), top}, {width, kLaneHeight - 6}, colour(span.kind), span.hint);
    }
    top += kLaneHeight;
  }
  return framed(legend_of(legend, kLabelsWidth) + x_axis(x, top, x_title) + rows, top, "Timeline",
                lanes.size());
}

TimeAxis::TimeAxis(Duration length) {
  const std::array<std::pair<Duration, std::string_view>, 3> units{
      {{1min, "minutes"}, {1h, "hours"}, {24h, "days"}}};
  for (const auto& [size, name] : units) {
    if (length >= 4 * size) {
      unit = size;
      title = name;
    }
  }
}

}  // namespace stoker::sim
