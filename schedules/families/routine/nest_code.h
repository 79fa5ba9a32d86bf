// The code of one loop nest of a routine, as a function that the routine will inline. It takes the
// addresses of its memories, then those of the latest stores that they keep, its parameters, and
// the flag that cancels the call. A latest store is two words: an index or else -1, and the
// element.
#pragma once

#include "lowering/emit/kernel_code.h"
#include "schedules/families/routine/masks.h"

namespace stride0 {

class NestCode : public KernelCode {
 public:
  NestCode(const Routine& routine, const Routine::Nest& nest, const Halide::Target& target);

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

  /// Writes the body for rows along an axis that are long enough to gain from masks (masks.h), and
  /// for others.
  void with_masks_if_long(size_t axis, const Body& body);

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
  [[nodiscard]] Expr if_needed(size_t input, const Expr& loaded) const;
  /// Empty if its memory keeps none.
  [[nodiscard]] std::string latest_store(size_t operand) const;
  [[nodiscard]] Routine::Term stride(size_t operand, size_t axis) const {
    return nest_.operands[operand].strides[axis];
  }

  const Routine& routine_;
  const Routine::Nest& nest_;
  std::vector<Element> types_;
  std::vector<std::optional<Mask>> masks_;
  bool uses_masks_ = false;
  // Of the latest inputs.
  Lanes lanes_{};
  Vectors is_needed_;   // by any lane, where that is worth asking
  int64_t copies_ = 1;  // of the code that is being written
};

void write_map(NestCode& code);
void write_reduction(NestCode& code);

}  // namespace stride0
