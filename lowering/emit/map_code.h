// The parts that an elementwise kernel's code is made from, where a family writes its own loads and
// shuffles.
#pragma once

#include "lowering/emit/call_code.h"

namespace stride0 {

class MapCode : public CallCode {
 public:
  /// An element's index in each operand.
  using Place = std::vector<Expr>;

  using CallCode::CallCode;

  Place moved(Place place, int axis, const Expr& distance);

  /// Loops over the axes from `first` outwards.
  void for_axes_from(int first, const std::function<void(const Place&)>& body);
  /// Takes `length` positions at a time from `begin` to the axis's end. The last iteration steps
  /// back to fit.
  void cover(int axis, const Expr& begin, int length, const std::function<void(const Expr&)>& body);

  [[nodiscard]] Expr read(size_t input, const Expr& index, int lanes) const;
  /// `operand` counts the inputs too.
  void write(size_t operand, const Expr& index, const Expr& value);
  Vectors results(const Vectors& inputs, int lanes);
};

}  // namespace stride0
