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
body { font: 15px/1.45 system-ui, sans-serif; margin: 2em auto; max-width: 60em; padding: 0 1em; color: #1c2330; background: #fff }
section { border-top: 1px solid #d5d9e0; padding: .4em 0 .8em }
h2 { font-size: 1.05em; margin: .5em 0 0 } p { margin: .3em 0 } code { background: #eef0f4; padding: 0 .3em }
svg { max-width: 100%; font-size: 12px; margin-right: 1.5em } line { stroke: #9aa3b2 }
table { border-collapse: collapse; margin: .8em 0 } th, td { padding: .15em .7em .15em 0; text-align: left; vertical-align: top }
th { border-bottom: 1px solid #d5d9e0 } td.n, th.n { text-align: right; white-space: nowrap } td { overflow-wrap: anywhere }
dt { font-weight: 600; float: left; width: 7em } dd { margin: 0 0 .2em 7em }
</style></head><body><h1>stride0 tuning report</h1>
)";

constexpr std::string_view legend = R"(<h2>How to read this</h2><dl>
<dt>Kernel</dt><dd>One loop of a function. Each has its own rows above, with the times of the whole call.</dd>
<dt>Pattern</dt><dd>How a kernel's inputs and outputs lie in memory.</dd>
<dt>Size class</dt><dd>By the bytes that it touches: tiny under 32 KiB, cache under 4 MiB, large under 64 MiB, then memory.</dd>
<dt>Schedule</dt><dd>How the loop runs. The winner serves its pattern and size class, unless it lost at other sizes.</dd>
<dt>No change</dt><dd>Nothing beat the untuned schedule by more than the noise.</dd>
<dt>Limit</dt><dd>A loop that only reads and writes as many bytes as the call does.</dd>
<dt>Dots</dt><dd>The schedules that were tried, in order. An orange one failed, or did not suit the shapes.</dd>
</dl>
)";

std::string escaped(std::string_view text) {
  std::string html;
  llvm::raw_string_ostream out(html);
  llvm::printHTMLEscaped(text, out);
  return html;
}

std::string label(double x, double y, std::string_view text, std::string_view anchor = "start") {
  return str("<text x='", x, "' y='", y, "' text-anchor='", anchor, "'>", escaped(text), "</text>");
}

std::string speed_plot(const ProblemOutcome& o) {
  struct Bar {
    const char* name;
    double ns;
    const char* colour;
  };
  const CallOutcome& call = o.calls[0];
  const Bar bars[] = {{"untuned", call.untuned_ns, "#8fa9d6"},
                      {"tuned", call.tuned_ns, "#1f57b8"},
                      {"limit", o.limit.ns, "#b4bac4"}};
  const double fastest = std::min(call.tuned_ns, o.limit.ns > 0 ? o.limit.ns : call.tuned_ns);
  std::string svg = "<svg width='460' height='130' role='img' aria-label='Speed'>" +
                    label(0, 14, "Speed; longer is faster");
  double y = 26;
  for (const Bar& bar : bars) {
    if (bar.ns <= 0) continue;
    const double width = 250 * fastest / bar.ns;
    svg += str(label(54, y + 16, bar.name, "end"), "<rect x='60' y='", y, "' width='", width,
               "' height='24' fill='", bar.colour, "'/>",
               label(66 + width, y + 16,
                     str(std::fixed, std::setprecision(1), o.limit.bytes / bar.ns, " GB/s, ",
                         duration_text(bar.ns))));
    y += 31;
  }
  return svg + "</svg>";
}

std::string search_plot(const std::vector<double>& ratios) {
  if (ratios.empty()) return "";
  const double top = std::max(1 / std::ranges::min(ratios), 1.0) * 1.1;
  const auto height = [&](double speedup) { return 110 - 88 * speedup / top; };
  std::string svg =
      str("<svg width='420' height='130' role='img' aria-label='Search'>",
          label(0, 14, "Each candidate's speed over the untuned choice; line: best so far"),
          "<line x1='30' x2='415' y1='110' y2='110'/><line x1='30' x2='415' y1='", height(1),
          "' y2='", height(1), "' stroke-dasharray='3'/>", label(26, height(1) + 4, "1x", "end"),
          label(26, 114, "0", "end"), label(415, 126, counted(ratios.size(), "candidate"), "end"));
  std::string line;
  double best = 1;
  for (size_t i = 0; i < ratios.size(); ++i) {
    const double x = 30 + 385 * (static_cast<double>(i) + 0.5) / static_cast<double>(ratios.size());
    best = std::max(best, 1 / ratios[i]);
    line += str(x, ",", height(best), " ");
    svg += str("<circle r='2.5' cx='", x, "' cy='", height(1 / ratios[i]), "' fill='",
               std::isfinite(ratios[i]) ? "#8fa9d6" : "#c2410c", "'/>");
  }
  return str(svg, "<polyline fill='none' stroke='#1f57b8' stroke-width='2' points='", line,
             "'/></svg>");
}

std::string summary(const std::vector<ProblemOutcome>& outcomes) {
  std::string rows;
  for (const ProblemOutcome& o : outcomes)
    for (const CallOutcome& call : o.calls)
      rows +=
          str("<tr><td><a href='#p", &o - outcomes.data(), "'>", escaped(o.label), "</a><td>",
              escaped(o.work), "<td>", escaped(call.shapes), "<td class=n>",
              duration_text(call.untuned_ns), "<td class=n>", duration_text(call.tuned_ns),
              "<td class=n>",
              call.is_faster() ? str("<b>", times_text(call.gain()), "</b>") : "no change", "\n");
  const auto waiting = std::ranges::count_if(outcomes, &ProblemOutcome::is_waiting);
  return str(
      "<p>On ", escaped(outcomes[0].key.processor), ", <b>", escaped(gains_in_words(outcomes)),
      "</b>.",
      waiting == 0 ? "" : str(" The budget did not reach ", counted(waiting, "pattern"), "."),
      "</p><table><tr><th>Function<th>Kernel<th>Shapes<th class=n>Untuned<th class=n>Tuned"
      "<th class=n>Gain\n",
      rows, "</table>");
}

std::string section(const ProblemOutcome& o, size_t number) {
  std::string html = str("<section id='p", number, "'><h2>", escaped(o.label), ": ",
                         escaped(o.work), ", at ", escaped(o.shapes), "</h2><p>");
  html += o.key.pattern == whole_function
              ? "Choice: " + escaped(o.words)
              : str("Pattern: ", escaped(o.words), " (<code>", escaped(o.key.pattern),
                    "</code>). Size class: ", escaped(o.key.size_class));
  if (o.calls.empty())
    return str(html, ".</p><p>Not tuned: ", escaped(o.failure), ".</p></section>\n");
  return str(html, ".</p><p>Schedule: <code>", escaped(o.calls[0].schedule), "</code>",
             o.calls[0].is_niche ? ", only at the sizes where it won" : "", ".</p>", speed_plot(o),
             search_plot(o.ratios), "</section>\n");
}

}  // namespace

std::string html_report(const std::vector<ProblemOutcome>& outcomes) {
  std::string page(page_start);
  page += outcomes.empty() ? "<p>These calls run no kernel.</p>" : str(summary(outcomes), legend);
  for (size_t i = 0; i < outcomes.size(); ++i)
    if (!outcomes[i].calls.empty() || !outcomes[i].failure.empty()) page += section(outcomes[i], i);
  return page + "</body></html>\n";
}

}  // namespace stride0
