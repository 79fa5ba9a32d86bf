#include "schedules/pattern.h"

#include <algorithm>

#include "runtime/plan/plan.h"
#include "runtime/shapes/nest.h"
#include "support/text.h"

namespace stride0 {
namespace {

template <typename Movement>
struct Letter {
  Movement movement;
  char letter;
  bool in_patterns = true;  // else only in what a variant serves
};

constexpr Letter<Along> along_letters[] = {
    {Along::Expands, '0'},    {Along::Dense, '1'},       {Along::Stride2, '2'},
    {Along::Stride3, '3'},    {Along::Stride4, '4'},     {Along::Reversed, 'r'},
    {Along::Transposed, 't'}, {Along::Interleaved, 'i'}, {Along::Strided, 's'},
    {Along::Rows, 'm'},       {Along::Columns, 'n'},     {Along::DenseOrExpands, 'b', false},
    {Along::Any, '*', false}};
constexpr Letter<Across> across_letters[] = {
    {Across::Repeats, '='}, {Across::Packed, 'p'}, {Across::Apart, 'x'}, {Across::Any, '*', false}};

template <typename Movement, size_t Count>
char letter_of(const Letter<Movement> (&table)[Count], Movement movement) {
  return std::ranges::find(table, movement, &Letter<Movement>::movement)->letter;
}

template <typename Movement, size_t Count>
std::optional<Movement> movement_of(const Letter<Movement> (&table)[Count], char letter) {
  for (const Letter<Movement>& row : table)
    if (row.letter == letter && row.in_patterns) return row.movement;
  return std::nullopt;
}

std::string operand_in_words(Access access) {
  const bool repeats = access.across == Across::Repeats;
  switch (access.along) {
    case Along::Expands: return repeats ? "is one value" : "expands along each row";
    case Along::Dense: return repeats ? "is one row, repeated" : "is dense";
    case Along::Reversed: return "runs backwards";
    case Along::Transposed: return "is transposed";
    case Along::Interleaved: return "is interleaved";
    case Along::Strided: return "is strided";
    case Along::Rows: return "expands along the columns";
    case Along::Columns: return "expands along the rows";
    default: return str("has stride ", fixed_stride(access.along).value());
  }
}

}  // namespace

std::string spelling(std::span<const Access> accesses) {
  return join(accesses, ",", [](Access access) {
    return str(letter_of(along_letters, access.along), letter_of(across_letters, access.across));
  });
}

bool all_among(std::span<const Access> accesses, std::initializer_list<Along> allowed) {
  return std::ranges::all_of(
      accesses, [&](Access access) { return std::ranges::count(allowed, access.along) > 0; });
}

std::optional<int> fixed_stride(Along along) {
  for (const auto& row : runtime::fixed_strides)
    if (row.along == along) return row.stride;
  return std::nullopt;
}

Pattern Pattern::of(const runtime::Step& step, bool gpu) {
  const runtime::Pattern& found = step.pattern;
  return {
      {found.access, found.access + step.operand_count()},
      found.inner <= runtime::longest_short_row ? static_cast<int>(found.inner) : 0,
      gpu ? std::min(found.axes, runtime::max_kernel_rank) : 0,
      gpu ? Cell() : Cell::of(step),
      runtime::reads_shifts(step) && (step.in_place || found.inner > runtime::longest_short_row),
      step.reduction.periods != 0};
}

std::optional<Pattern> Pattern::parse(std::string_view text) {
  const std::vector<std::string> parts = split(text, '/');
  if (parts.size() != 2 && parts.size() != 3) return std::nullopt;
  Pattern pattern;
  for (const std::string& letters : split(parts[0], ',')) {
    if (letters.size() != 2) return std::nullopt;
    const std::optional<Along> along = movement_of(along_letters, letters[0]);
    const std::optional<Across> across = movement_of(across_letters, letters[1]);
    if (!along || !across) return std::nullopt;
    pattern.access.push_back({*along, *across});
  }
  pattern.inner = parts[1] == "long" ? 0 : parse_number<int>(parts[1]).value_or(-1);
  pattern.axes = parts.size() == 2 ? 0 : parse_number<int>(parts[2]).value_or(-1);
  if (pattern.inner < 0 || pattern.inner > runtime::longest_short_row || pattern.axes < 0 ||
      pattern.axes > runtime::max_kernel_rank)
    return std::nullopt;
  return pattern;
}

std::string Pattern::text() const {
  return str(spelling(access), "/", inner == 0 ? "long" : str(inner),
             axes == 0 ? "" : str("/", axes));
}

std::string Pattern::in_words(size_t inputs) const {
  std::string text = inner == 0 ? "long rows" : str("rows of ", inner);
  if (is_product()) text = "a product";
  for (size_t i = 0; i < access.size(); ++i)
    if (i < inputs || (access[i].along != Along::Dense && !is_product()))
      text += str("; ", i < inputs ? "input " : "output ", i < inputs ? i : i - inputs, " ",
                  operand_in_words(access[i]));
  return text;
}

std::optional<runtime::SizeClass> size_class_named(std::string_view name) {
  const auto* const found = std::ranges::find(size_class_names, name);
  if (found == std::end(size_class_names)) return std::nullopt;
  return static_cast<runtime::SizeClass>(found - size_class_names);
}

}  // namespace stride0
