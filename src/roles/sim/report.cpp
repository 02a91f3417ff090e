#include "roles/sim/report.h"

#include <cmath>

#include "roles/sim/chart.h"

namespace stoker::sim {
namespace {

constexpr std::size_t kMaxPageRows = 2000;

constexpr std::string_view kStyle = R"(
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2330; background: #fff; max-width: 900px;
       margin: 2em auto; padding: 0 1em }
h1 { font-size: 1.6em } h2 { font-size: 1.15em; margin: 2em 0 0.3em }
table { border-collapse: collapse; margin: 1em 0; font-size: 14px; font-variant-numeric: tabular-nums }
th, td { text-align: left; vertical-align: top; padding: 0.25em 1.2em 0.25em 0; border-bottom: 1px solid #dde1e7 }
svg { width: 100%; height: auto; font-size: 12px }
svg text { fill: #3c4658 }
)";

std::string to_html(const Rows& rows) {
  std::string html = "<table>\n";
  for (std::size_t row = 0; row < std::min(rows.size(), kMaxPageRows + 1); ++row) {
    html += "<tr>";
    for (const std::string& cell : rows[row]) {
      html += fmt::format("<{0}>{1}</{0}>", row == 0 ? "th" : "td", escape(cell));
    }
    html += "</tr>\n";
  }
  html += "</table>\n";
  if (rows.size() > kMaxPageRows + 1) {
    html +=
        fmt::format("<p>The first {} of {} rows; --json has them all.</p>\n", kMaxPageRows, rows.size() - 1);
  }
  return html;
}

}  // namespace

std::string to_html(const Report& report) {
  std::string html = fmt::format(
      "<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
      "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
      "<title>{0}</title>\n<style>{1}</style>\n</head>\n<body>\n<h1>{0}</h1>\n",
      escape(report.title), kStyle);
  for (const Section& section : report.sections) {
    html += section.title.empty() ? "" : fmt::format("<h2>{}</h2>\n", escape(section.title));
    html += section.text.empty() ? "" : fmt::format("<p>{}</p>\n", escape(section.text));
    html += section.chart;
    html += section.rows.empty() ? "" : to_html(section.rows);
  }
  return html + "</body>\n</html>\n";
}

doc::Value number(double value) {
  return doc::literal(fmt::format("{}", std::round(value * 1e6) / 1e6));
}

doc::Value whole_number(std::size_t value) {
  return doc::literal(std::to_string(value));
}

}  // namespace stoker::sim
