#include "schedules/pattern.h"

#include <algorithm>

#include "support/text.h"

namespace stride0 {
namespace {

std::string operand_in_words(char step, char row) {
  const bool repeats = row == runtime::row::repeats;
  switch (step) {
    case runtime::step::expands: return repeats ? "is one value" : "expands along each row";
    case runtime::step::dense: return repeats ? "is one row, repeated" : "is dense";
    case runtime::step::reversed: return "runs backwards";
    case runtime::step::transposed: return "is transposed";
    case runtime::step::interleaved: return "is interleaved";
    case runtime::step::strided: return "is strided";
    default: return str("has stride ", step);
  }
}

}  // namespace

Pattern Pattern::of(const runtime::Pattern& found, bool gpu) {
  return {found.access,
          found.inner <= runtime::longest_short_row ? static_cast<int>(found.inner) : 0,
          gpu ? std::min(found.axes, runtime::max_kernel_rank) : 0};
}

std::optional<Pattern> Pattern::parse(std::string_view text) {
  const std::vector<std::string> parts = split(text, '/');
  if (parts.size() != 2 && parts.size() != 3) return std::nullopt;
  Pattern pattern;
  for (const std::string& letters : split(parts[0], ',')) {
    if (letters.size() != 2 ||
        std::string_view("01234rtis").find(letters[0]) == std::string_view::npos ||
        std::string_view("=px").find(letters[1]) == std::string_view::npos)
      return std::nullopt;
    pattern.access += letters;
  }
  pattern.inner = parts[1] == "long" ? 0 : parse_number<int>(parts[1]).value_or(-1);
  pattern.axes = parts.size() == 2 ? 0 : parse_number<int>(parts[2]).value_or(-1);
  if (pattern.inner < 0 || pattern.inner > runtime::longest_short_row || pattern.axes < 0 ||
      pattern.axes > runtime::max_kernel_rank)
    return std::nullopt;
  return pattern;
}

std::string Pattern::text() const {
  std::string text;
  for (size_t i = 0; i < operands(); ++i) text += str(i == 0 ? "" : ",", step(i), row(i));
  return str(text, "/", inner == 0 ? "long" : str(inner), axes == 0 ? "" : str("/", axes));
}

std::string Pattern::in_words(size_t inputs) const {
  std::string text = inner == 0 ? "long rows" : str("rows of ", inner);
  for (size_t i = 0; i < operands(); ++i)
    if (i < inputs || step(i) != runtime::step::dense)
      text += str("; ", i < inputs ? "input " : "output ", i < inputs ? i : i - inputs, " ",
                  operand_in_words(step(i), row(i)));
  return text;
}

bool Pattern::steps_among(size_t first, size_t last, std::string_view letters) const {
  for (size_t i = first; i < last; ++i)
    if (letters.find(step(i)) == std::string_view::npos) return false;
  return true;
}

std::optional<runtime::SizeClass> size_class_named(std::string_view name) {
  const auto* const found = std::ranges::find(size_class_names, name);
  if (found == std::end(size_class_names)) return std::nullopt;
  return static_cast<runtime::SizeClass>(found - size_class_names);
}

}  // namespace stride0
