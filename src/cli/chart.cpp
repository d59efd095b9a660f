#include "cli/chart.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace hearth {
namespace {

constexpr int kWidth = 520, kHeight = 320;
constexpr int kLeft = 62, kRight = kWidth - 24, kTop = 12, kBottom = kHeight - 46;

// They stay apart for colour-blind readers, on white and on black. After Okabe and Ito.
constexpr std::string_view kColours[] = {"#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#888888"};
constexpr std::string_view kDashes[] = {"none", "7 4", "2 3", "9 3 2 3"};

std::string pen(size_t series) {
  return fmt::format(R"(stroke="{0}" fill="{0}" stroke-dasharray="{1}")", kColours[series % std::size(kColours)],
                     kDashes[series / std::size(kColours) % std::size(kDashes)]);
}

// From 0 to a round number, in steps of 1, 2 or 5 times a power of ten.
struct Axis {
  Axis(double most, int first_pixel, int last_pixel) : first_pixel(first_pixel), last_pixel(last_pixel) {
    const double rough = (most > 0 ? most : 5) / 6, power = std::pow(10, std::floor(std::log10(rough)));
    step = power * (rough <= power ? 1 : rough <= 2 * power ? 2 : rough <= 5 * power ? 5 : 10);
    steps = std::max(static_cast<int>(std::ceil(most / step)), 1);
  }

  double pixel(double value) const { return first_pixel + (last_pixel - first_pixel) * value / (step * steps); }
  std::string label(int tick) const {
    return step >= 1000 && tick > 0 ? fmt::format("{:g}k", tick * step / 1000) : fmt::format("{:g}", tick * step);
  }

  int first_pixel, last_pixel;
  double step = 1;
  int steps = 1;
};

std::string draw_axes(const Chart& chart, const Axis& x, const Axis& y) {
  std::string svg;
  for (int tick = 0; tick <= y.steps; ++tick) {
    svg += fmt::format(
        R"(<path class="grid" d="M{0} {2:.1f}H{1}"/><text x="{3}" y="{2:.1f}" dy="4" class="end">{4}</text>)", kLeft,
        kRight, y.pixel(tick * y.step), kLeft - 8, y.label(tick));
  }
  for (int tick = 0; tick <= x.steps; ++tick) {
    svg += fmt::format(R"(<path class="grid" d="M{0:.1f} {1}v5"/><text x="{0:.1f}" y="{1}" dy="19">{2}</text>)",
                       x.pixel(tick * x.step), kBottom, x.label(tick));
  }
  return svg +
         fmt::format(R"svg(<text x="{}" y="{}">{}</text><text transform="translate(14 {}) rotate(-90)">{}</text>)svg",
                     (kLeft + kRight) / 2, kHeight - 6, escape_html(chart.x_title), (kTop + kBottom) / 2,
                     escape_html(chart.y_title));
}

std::string draw_line(ChartLine line, const Axis& x, const Axis& y) {
  std::ranges::stable_sort(line.points, {}, &ChartPoint::x);
  std::string corners, marks;
  for (const ChartPoint& point : line.points) {
    corners += fmt::format("{:.1f},{:.1f} ", x.pixel(point.x), y.pixel(point.y));
    marks += fmt::format(R"(<path d="M{0:.1f} {2:.1f}V{3:.1f}"/><circle cx="{0:.1f}" cy="{1:.1f}" r="4">)"
                         "<title>{4}</title></circle>",
                         x.pixel(point.x), y.pixel(point.y), y.pixel(std::max(point.y - point.spread, 0.0)),
                         y.pixel(point.y + point.spread), escape_html(point.label));
  }
  return fmt::format(R"(<g {}><polyline points="{}"/>{}</g>)", pen(line.series), corners, marks);
}

}  // namespace

std::string draw_chart(const Chart& chart) {
  double most_x = 0, most_y = 0;
  for (const ChartLine& line : chart.lines) {
    for (const ChartPoint& point : line.points) {
      most_x = std::max(most_x, point.x);
      most_y = std::max(most_y, point.y + point.spread);
    }
  }
  const Axis x(most_x, kLeft, kRight), y(most_y, kBottom, kTop);
  std::string drawing = draw_axes(chart, x, y);
  for (const ChartLine& line : chart.lines) drawing += draw_line(line, x, y);
  return fmt::format(R"(<figure><figcaption>{0}</figcaption><svg viewBox="0 0 {1} {2}" role="img" aria-label="{0}">{3})"
                     "</svg></figure>\n",
                     escape_html(chart.title), kWidth, kHeight, drawing);
}

std::string draw_sample(int series) {
  return fmt::format(R"(<svg width="36" height="12"><g {}><polyline points="0,6 36,6"/><circle cx="18" cy="6" r="4"/>)"
                     "</g></svg>",
                     pen(series));
}

std::string escape_html(std::string_view text) {
  std::string safe;
  for (const char c : text) {
    const bool is_markup = c == '<' || c == '>' || c == '&' || c == '"' || c == '\'';
    safe += is_markup ? fmt::format("&#{};", int{c}) : std::string(1, c);
  }
  return safe;
}

}  // namespace hearth
