// A variant: a schedule, and the calls that it serves.
#pragma once

#include "schedules/database.h"
#include "schedules/family.h"

namespace stride0 {

struct Variant {
  Schedule schedule;
  Layout layout;
  Target target;
  // It serves the calls that suit its layout and also these.
  Accesses access;
  int least_inner = 0;
  int most_inner = 0;
  int most_axes = 0;
  runtime::SizeClass size_class = runtime::AnySize;
  bool snug = false;
  // Of a winner.
  ByteRange bytes;               // if it holds for only a part of its size class
  bool has_only_stayed = false;  // it is the untuned choice, and nothing beat it

  /// Serves every call that its code is right for.
  static Variant make(const Problem& problem, const Schedule& schedule);
  /// Serves only the problem's own pattern, in one size class.
  static Variant tuned(const Problem& problem, const Schedule& schedule, runtime::SizeClass size);
  /// Serves every call.
  static Variant general(const Kernel& kernel, const Target& target);

  /// On a GPU: those that go before the general one, whatever calls were foreseen.
  static std::vector<Variant> fallbacks(const Kernel& kernel, const Target& target);

  [[nodiscard]] bool is_tuned() const { return size_class != runtime::AnySize; }
  /// The same for variants with the same code.
  [[nodiscard]] std::string code_key() const;
  /// Points into this object. The code is left null.
  [[nodiscard]] stride0_variant entry() const;
  [[nodiscard]] std::string serves() const;
};

}  // namespace stride0
