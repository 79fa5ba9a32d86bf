// What a function's signature leaves open about a call. An unknown is one dynamic extent of an
// argument, or one element of an argument whose values give extents.
#pragma once

#include <map>

#include "program/calls/call_shapes.h"
#include "program/program.h"

namespace stride0 {

/// Unknowns are numbered by argument; within one, its values come first, then its extents.
using Unknown = int;

/// Chosen values for some of the unknowns.
using Bindings = std::map<Unknown, int64_t>;

/// The program must outlive it.
class Unknowns {
 public:
  explicit Unknowns(const Program& program);

  [[nodiscard]] int count() const { return static_cast<int>(places_.size()); }
  [[nodiscard]] int argument_of(Unknown unknown) const { return places_[unknown].argument; }
  /// False if an argument that gives extents is a matrix, or very long.
  [[nodiscard]] bool can_be_made_up() const { return can_be_made_up_; }

  /// The call in which each unknown is its binding, or else `usual`.
  [[nodiscard]] CallShapes call_with(const Bindings& bindings, int64_t usual) const;

  /// The unknown that a register holds, perhaps converted to another integer type.
  [[nodiscard]] std::optional<Unknown> held_by(Register scalar) const;

 private:
  struct Place {
    enum Kind : std::uint8_t { Extent, Value };
    int argument;
    Kind kind;
    int64_t index;  // the axis, or the element
    friend bool operator==(const Place&, const Place&) = default;
  };
  void add_values(int argument, ArgumentShape& declared);

  const Program& program_;
  CallShapes declared_;
  std::vector<Place> places_;  // for each unknown
  bool can_be_made_up_ = true;
};

}  // namespace stride0
