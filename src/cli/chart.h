#pragma once

#include <string>
#include <vector>

namespace hearth {

struct ChartPoint {
  double x = 0, y = 0;
  double spread = 0;  // drawn above and below y
  std::string label;  // shown under the pointer
};

struct ChartLine {
  int series = 0;  // chooses the colour, and with it the dashes once the colours run out
  std::vector<ChartPoint> points;
};

struct Chart {
  std::string title, x_title, y_title;
  std::vector<ChartLine> lines;
};

// A <figure> with an SVG drawing whose axes start at 0.
std::string draw_chart(const Chart& chart);

// A piece of a series' line, for a legend.
std::string draw_sample(int series);

std::string escape_html(std::string_view text);

}  // namespace hearth
