#include "autotune/report/report.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/raw_ostream.h>

#include <algorithm>
#include <cmath>

#include "autotune/report/progress.h"
#include "support/text.h"

namespace stride0 {
namespace {

constexpr std::string_view page_start = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><title>stride0 tuning report</title>
<meta name="viewport" content="width=device-width">
<style>
body { font: 15px/1.45 system-ui, sans-serif; margin: 2em auto; max-width: 72em; padding: 0 1em; color: #1c2330; background: #fff }
h2 { font-size: 1.1em; margin: 1.6em 0 .2em; overflow-wrap: anywhere } p { margin: .3em 0 } small { color: #5b6575 }
code { font-size: .9em } table { border-collapse: collapse; margin: .8em 0; width: 100% }
th, td { padding: .35em .8em .35em 0; text-align: left; vertical-align: top; border-bottom: 1px solid #e3e6eb }
td.n, th.n { text-align: right; white-space: nowrap } td { overflow-wrap: anywhere } td:first-child { min-width: 13em }
.bar { height: .45em; background: #1f57b8 } line { stroke: #9aa3b2 }
dt { font-weight: 600; float: left; width: 7em } dd { margin: 0 0 .2em 7em }
</style></head><body><h1>stride0 tuning report</h1>
)";

constexpr std::string_view legend = R"(<h2>How to read this</h2><dl>
<dt>Gain</dt><dd>In the first table, that of a whole call with all winners, timed again in new processes.</dd>
<dt>Limit</dt><dd>The time of a loop that only reads and writes the call's arguments and results.</dd>
<dt>Share</dt><dd>The part of the untuned call's time that those lines of your source take.</dd>
<dt>Times</dt><dd>Loops that take turns on blocks of rows are timed together, so each shows the time of all.</dd>
<dt>Schedule</dt><dd>How a loop runs. A winner also serves calls of the same layout and about the same size, unless it lost at some.</dd>
<dt>No change</dt><dd>Nothing beat the untuned schedule by more than the noise.</dd>
<dt>Search</dt><dd>The speed of each schedule that was tried, in order. The dashes are the untuned one. An orange dot failed, or did not suit the shapes.</dd>
</dl>
)";

std::string escaped(std::string_view text) {
  std::string html;
  llvm::raw_string_ostream out(html);
  llvm::printHTMLEscaped(text, out);
  return html;
}

std::string search_plot(const std::vector<double>& ratios) {
  if (ratios.empty()) return "";
  constexpr double slowest = 0.6;
  const double fastest = std::max(1 / std::ranges::min(ratios), 1.1);
  const auto height = [&](double speed) {
    return 41 - 38 * (std::max(speed, slowest) - slowest) / (fastest - slowest);
  };
  std::string svg =
      str("<svg width='170' height='44' role='img' aria-label='Search'><line x1='0' x2='170' y1='",
          height(1), "' y2='", height(1), "' stroke-dasharray='3'/>");
  std::string line;
  double best = 1;
  for (size_t i = 0; i < ratios.size(); ++i) {
    const double x = 170 * (static_cast<double>(i) + 0.5) / static_cast<double>(ratios.size());
    best = std::max(best, 1 / ratios[i]);
    line += str(x, ",", height(best), " ");
    svg += str("<circle r='2' cx='", x, "' cy='", height(1 / ratios[i]), "' fill='",
               std::isfinite(ratios[i]) ? "#8fa9d6" : "#c2410c", "'/>");
  }
  return str(svg, "<polyline fill='none' stroke='#1f57b8' stroke-width='1.5' points='", line,
             "'/></svg>");
}

constexpr std::string_view change_headings = "<th class=n>Untuned<th class=n>Tuned<th class=n>Gain";

std::string change_cells(const Change& change) {
  return str("<td class=n>", duration_text(change.untuned_ns), "<td class=n>",
             duration_text(change.tuned_ns), "<td class=n>",
             change.is_faster() ? str("<b>", times_text(change.gain()), "</b>") : "no change");
}

std::string summary(const Outcomes& outcomes) {
  std::string rows;
  for (const FunctionOutcome& whole : outcomes.functions)
    rows += str("<tr><td>", escaped(whole.label), "<td>", escaped(abridged(whole.shapes)),
                change_cells(whole), "<td class=n>",
                whole.limit.ns > 0 ? duration_text(whole.limit.ns) : "", "\n");
  const auto waiting = std::ranges::count_if(outcomes.problems, &ProblemOutcome::is_waiting);
  return str("<p>On ", escaped(outcomes.problems[0].key.processor), ", <b>",
             escaped(gains_in_words(outcomes.functions)), "</b>.",
             waiting == 0 ? "" : str(" The budget did not reach ", counted(waiting, "loop"), "."),
             "</p><table><tr><th>Function<th>Shapes", change_headings, "<th class=n>Limit\n", rows,
             "</table>");
}

std::string row_of(const ProblemOutcome& o) {
  std::string row = str("<tr><td title='", escaped(o.words), "'><code>", escaped(o.lines),
                        "</code><br><small>", escaped(o.work), "</small><td class=n>");
  if (o.calls.empty()) return str(row, "<td colspan=5>Not tuned: ", escaped(o.failure), "\n");
  if (o.key.pattern != whole_function)
    row += str(escaped(share_text(o.share)), "<div class=bar style='width: ", 5 * o.share,
               "em'></div>");
  for (const CallOutcome& call : o.calls) {
    const bool is_first = &call == o.calls.data();
    row += str(
        is_first ? "" : str("<tr><td><small>at ", escaped(abridged(call.shapes)), "</small><td>"),
        change_cells(call), "<td><code>", escaped(call.schedule), "</code>",
        call.is_niche ? "<br><small>only at these sizes</small>" : "", "<td>",
        is_first ? search_plot(o.ratios) : "", "\n");
  }
  return row;
}

}  // namespace

std::string html_report(const Outcomes& outcomes) {
  if (outcomes.problems.empty())
    return str(page_start, "<p>These calls run no kernel.</p></body></html>\n");
  std::vector<std::pair<std::string, std::string>> tables;  // headings and rows
  for (const ProblemOutcome& o : outcomes.problems) {
    if (o.calls.empty() && o.failure.empty()) continue;
    const std::string heading = str("<h2 title='", escaped(o.shapes), "'>", escaped(o.label), " ",
                                    escaped(abridged(o.shapes)), "</h2>");
    auto table = std::ranges::find(tables, heading, &decltype(tables)::value_type::first);
    if (table == tables.end()) table = tables.insert(table, {heading, ""});
    table->second += row_of(o);
  }
  std::string page = str(page_start, summary(outcomes));
  for (const auto& [heading, rows] : tables)
    page += str(heading, "<table><tr><th>Source<th class=n>Share", change_headings,
                "<th>Schedule<th>Search\n", rows, "</table>");
  return str(page, legend, "</body></html>\n");
}

}  // namespace stride0
