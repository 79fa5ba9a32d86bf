// The key that schedules are chosen and tuned for.
#pragma once

#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "schedules/cell.h"

namespace stride0 {

using runtime::Access;
using runtime::Across;
using runtime::Along;
using Accesses = std::vector<Access>;

/// Two letters for each, as databases store them: "1p,0=,1*".
std::string spelling(std::span<const Access> accesses);
bool all_among(std::span<const Access> accesses, std::initializer_list<Along> allowed);
/// In elements.
std::optional<int> fixed_stride(Along along);

struct Pattern {
  Accesses access;            // for each input, and then each output
  int inner = 0;              // 0: long
  int axes = 0;               // GPU kernels are built for a number of axes; 0 on the CPU
  Cell cell;                  // of the call that it was found in; not a part of its spelling
  bool is_stencil = false;    // that call reads shifts, along long rows or in place; nor is this
  bool has_segments = false;  // a block of a GPU reduces several of each row; nor is this

  static Pattern of(const runtime::Step& step, bool gpu);
  static std::optional<Pattern> parse(std::string_view text);
  [[nodiscard]] bool is_product() const {
    return !access.empty() && access.back().along == Along::Columns;
  }
  /// "1p,1=,1p/long", or with axes, "1p,0p,1p/3/2".
  [[nodiscard]] std::string text() const;
  [[nodiscard]] std::string in_words(size_t inputs) const;

  friend bool operator==(const Pattern& a, const Pattern& b) { return a.text() == b.text(); }
};

/// By runtime::SizeClass.
constexpr std::string_view size_class_names[] = {"tiny", "cache", "large", "memory"};
std::optional<runtime::SizeClass> size_class_named(std::string_view name);

}  // namespace stride0
