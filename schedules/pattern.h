// The key that schedules are chosen and tuned for.
#pragma once

#include <optional>
#include <string>

#include "runtime/pattern.h"

namespace stride0 {

struct Pattern {
  std::string access;  // as in runtime/pattern.h
  int inner = 0;       // 0: long
  int axes = 0;        // GPU kernels are built for a number of axes; 0 on the CPU

  static Pattern of(const runtime::Pattern& found, bool gpu);
  static std::optional<Pattern> parse(std::string_view text);
  /// "1p,1=,1p/long", or with axes, "1p,0p,1p/3/2".
  [[nodiscard]] std::string text() const;
  [[nodiscard]] std::string in_words(size_t inputs) const;

  [[nodiscard]] size_t operands() const { return access.size() / 2; }
  [[nodiscard]] char step(size_t operand) const { return access[2 * operand]; }
  [[nodiscard]] char row(size_t operand) const { return access[2 * operand + 1]; }
  /// Whether the steps of operands `first` to `last` - 1 are all among `letters`.
  [[nodiscard]] bool steps_among(size_t first, size_t last, std::string_view letters) const;

  friend auto operator<=>(const Pattern&, const Pattern&) = default;
};

constexpr std::string_view size_class_names[] = {"tiny", "cache", "large", "memory"};
std::optional<runtime::SizeClass> size_class_named(std::string_view name);

}  // namespace stride0
