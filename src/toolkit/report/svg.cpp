#include "toolkit/report/svg.h"

#include <absl/strings/str_replace.h>
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "toolkit/report/axis.h"
#include "toolkit/report/formats.h"

namespace halfbyte::report {
namespace {

constexpr int kColors = 6;
constexpr double kChartWidth = 380;
constexpr double kPlotHeight = 250;
constexpr double kRowHeight = 26;
constexpr std::size_t kLongestLabel = 25;  // in bytes

/// The part of a chart that holds the data.
struct Frame {
    double left = 0;
    double right = 0;
    double top = 0;
    double bottom = 0;
    Axis across;
    Axis up;

    double x(double value) const { return std::lerp(left, right, across.place(value)); }
    double y(double value) const { return std::lerp(bottom, top, up.place(value)); }
};

std::string svg_line(std::string_view style, double x1, double y1, double x2, double y2) {
    return fmt::format(R"(<line class="{}" x1="{:.1f}" y1="{:.1f}" x2="{:.1f}" y2="{:.1f}"/>)",
                       style, x1, y1, x2, y2);
}

std::string svg_text(std::string_view style, double x, double y, const std::string& text) {
    return fmt::format(R"(<text class="{}" x="{:.1f}" y="{:.1f}">{}</text>)", style, x, y,
                       html_text(text));
}

std::string svg_dot(std::string_view style, double x, double y, double radius,
                    const std::string& note) {
    return fmt::format(
        R"(<circle class="{}" cx="{:.1f}" cy="{:.1f}" r="{}"><title>{}</title></circle>)", style, x,
        y, radius, html_text(note));
}

std::string figure(const std::string& title, double height, std::string_view content,
                   std::string_view legend = "") {
    const std::string svg =
        fmt::format(R"(<svg viewBox="0 0 {} {}" role="img" aria-label="{}">{}</svg>)", kChartWidth,
                    height, html_text(title), content);
    return fmt::format("<figure><figcaption>{}</figcaption>{}{}</figure>\n", html_text(title), svg,
                       legend);
}

std::string tick_text(double value) {
    return value >= 1e4 ? fmt::format("{:.6g}k", value / 1e3) : fmt::format("{:.6g}", value);
}

std::string axis_label(const std::string& label, const Axis& axis) {
    return axis.logarithmic ? label + " (log)" : label;
}

std::string draw_x_axis(const Frame& frame, const std::string& label) {
    std::string svg;
    for (const double tick : frame.across.ticks) {
        const double x = frame.x(tick);
        svg += svg_line("grid", x, frame.top, x, frame.bottom);
        svg += svg_text("middle", x, frame.bottom + 15, tick_text(tick));
    }
    return svg + svg_text("middle", (frame.left + frame.right) / 2, frame.bottom + 32,
                          axis_label(label, frame.across));
}

std::string draw_y_axis(const Frame& frame, const std::string& label) {
    std::string svg;
    for (const double tick : frame.up.ticks) {
        const double y = frame.y(tick);
        svg += svg_line("grid", frame.left, y, frame.right, y);
        svg += svg_text("end", frame.left - 6, y + 4, tick_text(tick));
    }
    return svg + svg_text("", 2, frame.top - 12, axis_label(label, frame.up));
}

std::string draw_series(const Frame& frame, const Plot& plot, const Series& series) {
    std::string path;
    std::string dots;
    for (const Mark& mark : series.marks) {
        const double x = frame.x(mark.x);
        const double y = frame.y(mark.y);
        const std::string note =
            fmt::format("{}, {}: {} {}; {} {}", series.name, mark.note, format_figure(mark.y),
                        plot.y_label, format_figure(mark.x), plot.x_label);
        path += fmt::format("{:.1f},{:.1f} ", x, y);
        if (!mark.flag.empty()) {
            const bool leftwards = x > frame.right - 70;
            dots += svg_dot("ring", x, y, 7.5, note);
            dots += svg_text(leftwards ? "flag end" : "flag", x + (leftwards ? -11 : 11),
                             y + (y > frame.bottom - 20 ? -8 : 14), mark.flag);
        }
        dots += svg_dot(series.simulated ? "hollow" : "dot", x, y, 3.2, note);
    }
    return fmt::format(R"(<g class="{}">{}{}</g>)", color_class(series.color),
                       series.simulated ? "" : fmt::format(R"(<polyline points="{}"/>)", path),
                       dots);
}

/// Keeps its end, which tells rows apart, and whole characters.
std::string shortened(const std::string& label) {
    if (label.size() <= kLongestLabel) {
        return label;
    }
    std::size_t start = label.size() - kLongestLabel + 1;
    while ((label[start] & 0xC0) == 0x80) {
        ++start;
    }
    return "…" + label.substr(start);
}

}  // namespace

std::string html_text(std::string text) {
    return absl::StrReplaceAll(
        on_one_line(std::move(text)),
        {{"<", "&#60;"}, {">", "&#62;"}, {"&", "&#38;"}, {"\"", "&#34;"}, {"'", "&#39;"}});
}

std::string color_class(int color) {
    return fmt::format("c{}", color % kColors);
}

std::string to_figure(const Plot& plot) {
    std::vector<double> xs(plot.x_bound ? 1 : 0, plot.x_bound.value_or(0));
    std::vector<double> ys(plot.y_bound ? 1 : 0, plot.y_bound.value_or(0));
    for (const Series& series : plot.series) {
        for (const Mark& mark : series.marks) {
            xs.push_back(mark.x);
            ys.push_back(mark.y);
        }
    }
    const Frame frame = {
        46, kChartWidth - 18, 26, kPlotHeight - 38, Axis::for_amounts(xs), Axis::for_amounts(ys)};

    std::string svg = draw_x_axis(frame, plot.x_label) + draw_y_axis(frame, plot.y_label);
    if (plot.y_bound) {
        const double y = frame.y(*plot.y_bound);
        svg += svg_line("bound", frame.left, y, frame.right, y);
        svg += svg_text("bound", frame.left + 4, y - 5, "bound");
    }
    if (plot.x_bound) {
        const double x = frame.x(*plot.x_bound);
        svg += svg_line("bound", x, frame.top, x, frame.bottom);
        svg += svg_text("bound", x + 4, frame.top + 12, "bound");
    }
    std::string legend;
    for (const Series& series : plot.series) {
        svg += draw_series(frame, plot, series);
        legend += fmt::format(R"(<span class="key {}">{} {}{}</span>)", color_class(series.color),
                              series.simulated ? "○" : "●", html_text(series.name),
                              series.simulated ? " (simulated)" : "");
    }
    return figure(plot.title, kPlotHeight, svg, legend);
}

std::string to_figure(const Intervals& intervals) {
    double least = intervals.margin.value_or(intervals.rows.front().second.low);
    double most = intervals.margin ? 0 : least;
    for (const auto& [label, estimate] : intervals.rows) {
        least = std::min(least, estimate.low);
        most = std::max(most, estimate.high);
    }
    const Frame frame = {150, kChartWidth - 18, 16,
                         16 + kRowHeight * static_cast<double>(intervals.rows.size()),
                         Axis::linear(least, most)};

    std::string svg = draw_x_axis(frame, intervals.label);
    if (intervals.margin) {
        const double x = frame.x(*intervals.margin);
        svg += svg_line("bound", x, frame.top, x, frame.bottom);
        svg += svg_text("bound middle", x, frame.top - 5, "margin");
    }
    double y = frame.top + kRowHeight / 2;
    for (const auto& [label, estimate] : intervals.rows) {
        svg += svg_text("end", frame.left - 8, y + 4, shortened(label));
        svg += svg_line("range c0", frame.x(estimate.low), y, frame.x(estimate.high), y);
        svg += svg_dot("dot c0", frame.x(estimate.value), y, 4,
                       label + ": " + eval::format_estimate(estimate));
        y += kRowHeight;
    }
    return figure(intervals.title, frame.bottom + 38, svg);
}

}  // namespace halfbyte::report
