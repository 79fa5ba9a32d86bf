// What the structure of a graph proves about its extents and scalars, before any call.
#pragma once

#include "graph/builder/builder.h"

namespace stride0 {

/// An integer, as a constant or as an unknown plus a constant.
struct KnownInteger {
  /// An extent of a value, or one of its elements.
  struct Unknown {
    Value value;
    int64_t index;
    bool is_extent;
    friend bool operator==(const Unknown&, const Unknown&) = default;
  };
  std::optional<Unknown> unknown;
  int64_t offset = 0;
  bool fits_i32 = false;  // of an unknown extent

  [[nodiscard]] std::optional<int64_t> constant() const {
    return unknown ? std::nullopt : std::optional(offset);
  }
  /// Whether it is `other - less` in every call.
  [[nodiscard]] bool equals(const KnownInteger& other, int64_t less = 0) const {
    return unknown == other.unknown && offset <= INT64_MAX - less && offset + less == other.offset;
  }
};

/// The value before any checks of its declared type.
Value unrefined(const Builder& builder, Value value);

KnownInteger known_extent(const Builder& builder, Value value, int64_t axis);
KnownInteger known_entry(const Builder& builder, Value vector, int64_t index);
/// Of a rank-0 integer, or the first entry of a vector.
KnownInteger known_integer(const Builder& builder, Value value);
/// Of a rank-0 value that follows from constants.
std::optional<Bits> known_bits(const Builder& builder, Value value);

}  // namespace stride0
