// stride0.jit turns a static module into one for all sizes by writing a marker in place of each
// size (python/stride0/jax_front/template.py). A marker is a huge number, so the module still
// parses: symbol k is 10^15 + 1000 k, and a marker near it is that much more or less than the
// symbol. A symbol's value is the extent of the first argument whose type has it.
#pragma once

#include <map>

#include "graph/builder/builder.h"

namespace stride0 {

/// The attribute of a function whose module has markers.
constexpr std::string_view has_symbols_attribute = "stride0.symbols";

class Symbols {
 public:
  Symbols(Builder& builder, bool exist) : b_(builder), exist_(exist) {}

  [[nodiscard]] bool exist() const { return exist_; }
  [[nodiscard]] bool is_marker(int64_t number) const;
  /// Takes the next argument, and its extents as they are written.
  void add_argument(Value argument, std::span<const int64_t> extents);
  [[nodiscard]] Value argument(int64_t index) const;

  /// A size as the module writes it, which may be a marker or its negative.
  [[nodiscard]] Value size(int64_t number, Element type = Element::I64) const;
  [[nodiscard]] Values sizes(std::span<const int64_t> numbers) const;
  /// The same as a vector.
  [[nodiscard]] Value shape(const std::vector<int64_t>& numbers) const;

 private:
  struct Axis {
    Value argument;
    int64_t axis;
  };

  Builder& b_;
  bool exist_;
  Values arguments_;
  std::map<int64_t, Axis> axes_;  // by their markers
};

}  // namespace stride0
