#include "schedules/schedule.h"

#include <algorithm>

#include "support/error.h"

namespace stride0 {
namespace {

struct KnobName {
  std::string_view name;
  int Schedule::* member;
  int most;
  std::string_view words;  // for the values from 0, if they are not numbers
};

constexpr KnobName knob_names[] = {
    {"form", &Schedule::form, 1, "stride0 clamp"},
    {"vector", &Schedule::vector, 256, ""},
    {"unroll", &Schedule::unroll, 16, ""},
    {"rows", &Schedule::rows, 128, ""},
    {"tail", &Schedule::tail, 1, "shift mask"},
    {"fixed", &Schedule::fixed, 1, "no yes"},
    {"flat", &Schedule::flat, 1, "no yes"},
    {"wide", &Schedule::wide, 1, "no yes"},
    {"group", &Schedule::group, 1024, ""},
    {"chains", &Schedule::chains, 32, ""},
    {"threads", &Schedule::threads, 2, "auto off on"},
    {"stream", &Schedule::stream, 3, "auto off on bursts"},
    {"task_kib", &Schedule::task_kib, 1 << 20, ""},
    {"block_bytes", &Schedule::block_bytes, 1 << 20, ""},
    {"threads_from_ns", &Schedule::threads_from_ns, 1 << 30, ""},
    {"pack", &Schedule::pack, 2, "auto off on"},
    {"split", &Schedule::by_columns, 2, "auto rows columns"},
};

}  // namespace

std::string Schedule::text() const {
  std::string text = family;
  for (const KnobName& knob : knob_names) {
    const int value = this->*knob.member;
    if (value != Schedule{}.*knob.member)
      text +=
          str(" ", knob.name, "=", knob.words.empty() ? str(value) : split(knob.words, ' ')[value]);
  }
  return cell.exists() ? str(text, " cell=", cell.text()) : text;
}

void Schedule::update(std::string_view text) {
  for (const std::string& word : split(text, ' ')) {
    const std::vector<std::string> sides = split(word, '=');
    if (sides.size() == 1) family = word;
    if (sides.size() < 2) continue;
    if (sides.size() == 2 && sides[0] == "cell") {
      const std::optional<Cell> given = Cell::parse(sides[1]);
      if (!given) throw UsageError(str("'", word, "': expected a cell such as 3,-1/3,1/3"));
      cell = *given;
      continue;
    }
    const auto* const knob = std::ranges::find(knob_names, sides[0], &KnobName::name);
    if (knob == std::end(knob_names) || sides.size() > 2)
      throw UsageError(str("'", word, "' is not a knob; they are ",
                           join(knob_names, ", ", [](const KnobName& k) { return k.name; })));
    const std::vector<std::string> words = split(knob->words, ' ');
    const int64_t value = words.empty() ? parse_number<int>(sides[1]).value_or(-1)
                                        : std::ranges::find(words, sides[1]) - words.begin();
    if (value < Schedule{}.*knob->member || value > knob->most)
      throw UsageError(str("'", word, "': ", knob->name, " must be ",
                           words.empty()
                               ? str("from ", Schedule{}.*knob->member, " to ", knob->most)
                               : join(words, " or ")));
    this->*knob->member = static_cast<int>(value);
  }
}

bool only_steers_the_runtime(std::string_view knob) {
  const auto* const found = std::ranges::find(knob_names, knob, &KnobName::name);
  if (found == std::end(knob_names)) return false;
  Schedule turned;
  ++(turned.*found->member);
  return turned.code_only() == Schedule();
}

Schedule Schedule::code_only() const {
  return {family, form, vector, unroll, rows, tail, fixed, flat, wide, group, chains, cell};
}

}  // namespace stride0
