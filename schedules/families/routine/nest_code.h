// The code of one loop nest of a routine, as a function that the routine will inline. It takes the
// addresses of its memories, then its parameters, and then the flag that cancels the call.
#pragma once

#include "graph/ir/routine.h"
#include "lowering/emit/kernel_code.h"

namespace stride0 {

class NestCode : public KernelCode {
 public:
  NestCode(const Routine::Nest& nest, const Halide::Target& target);

  [[nodiscard]] std::vector<Halide::Argument> arguments() const;
  [[nodiscard]] const Routine::Nest& nest() const { return nest_; }
  [[nodiscard]] const Kernel& kernel() const { return nest_.kernel; }
  static Expr value_of(Routine::Term term);

  /// How many of its widest type fill a vector.
  [[nodiscard]] int native_lanes() const;
  /// Whether any of the map's scalars may differ along an axis.
  [[nodiscard]] bool varies(std::span<const int> scalars, size_t axis) const;

  /// The index of each operand at one position.
  using Place = std::vector<Expr>;
  [[nodiscard]] Place start() const;
  Place moved(Place place, size_t axis, const Expr& by);

  /// The elements that go side by side: so many along an axis, of which only the first `active`
  /// exist, if that is defined.
  struct Lanes {
    size_t axis;
    int count = 1;
    Expr active;
  };
  /// Undefined if all exist.
  Expr mask_of(const Lanes& lanes);

  /// From 0. A short loop is written out, so that what it touches on the stack can be registers.
  void for_each(const Expr& count, const std::function<void(const Expr&)>& body);
  /// Over the axes from `first` up to `end`.
  void for_axes(size_t first, size_t end, const Place& place,
                const std::function<void(const Place&)>& body);
  void for_vectors(size_t axis, int width, const Place& place,
                   const std::function<void(const Place&, const Lanes&)>& body);

  /// What step_through takes for the map. An input that all lanes share is a scalar.
  Vectors inputs(const Place& place, const Lanes& lanes);
  /// Some outputs of the map, with all their lanes.
  Vectors computed(std::span<const int> outputs, const Place& place, const Lanes& lanes);
  Expr read(size_t operand, const Expr& index, const Lanes& lanes);
  /// To the outputs, `offset` past the place.
  void write(const Vectors& values, const Place& place, const Lanes& lanes,
             const Expr& offset = index_of(0));

 private:
  Expr look_up(Halide::Type type, size_t operand, const Expr& index, const Expr& offset,
               int64_t entries) override;
  [[nodiscard]] std::string buffer(size_t operand) const;
  [[nodiscard]] Routine::Term stride(size_t operand, size_t axis) const {
    return nest_.operands[operand].strides[axis];
  }

  const Routine::Nest& nest_;
  std::vector<Element> types_;
  Lanes lanes_{};       // of the latest inputs
  int64_t copies_ = 1;  // of the code that is being written
};

void write_map(NestCode& code);
void write_reduction(NestCode& code);

}  // namespace stride0
