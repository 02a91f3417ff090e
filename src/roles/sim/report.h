#pragma once

#include <string>
#include <vector>

#include "protocol/document.h"

namespace stoker::sim {

using Rows = std::vector<std::vector<std::string>>;  // the first is the headings

// Any of its parts may be empty. A terminal shows all but the chart.
struct Section {
  std::string title;
  std::string text;
  Rows rows;
  std::string chart;  // SVG
};

// What a simulation found, for people and for programs.
struct Report {
  std::string title;
  std::vector<Section> sections;
  doc::Value json = doc::mapping();
};

// One page that needs no script and no network.
std::string to_html(const Report& report);

// A JSON number, to the millionth.
doc::Value number(double value);
doc::Value whole_number(std::size_t value);

}  // namespace stoker::sim
