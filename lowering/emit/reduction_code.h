// The parts that the code of a reduction is made from: its kernel's expressions for vectors of any
// width.
#pragma once

#include "lowering/emit/call_code.h"
#include "lowering/emit/runs.h"

namespace stride0 {

class ReductionCode : public CallCode {
 public:
  ReductionCode(const Kernel& kernel, const Halide::Target& target);

  [[nodiscard]] const RegionOp& reduction() const { return kernel().lead(); }
  /// How many of the widest accumulator fill a vector.
  [[nodiscard]] int native_lanes() const;

  /// The members of its KernelCall.
  struct Call {
    Expr length, columns, count, run_shift, position, finishes;
  };
  /// An operand's strides in elements.
  struct Strides {
    Expr step, column, outer;
  };
  [[nodiscard]] const Call& call() const { return call_; }
  [[nodiscard]] size_t input_count() const { return kernel().inputs.size(); }
  [[nodiscard]] const Strides& strides(size_t operand) const { return strides_[operand]; }

  /// Element `index` of an input and `lanes - 1` more, `stride` apart.
  [[nodiscard]] Expr read(size_t input, const Expr& index, int lanes, const Expr& stride) const;
  /// From `column` on; a scan's at one `step`.
  void write(const Vectors& values, const Expr& step, const Expr& column, const Expr& outer);
  /// A scan's results from `step` on, for outputs that are dense along the steps.
  void write_steps(const Vectors& values, const Expr& step, const Expr& column, const Expr& outer);

  /// From a vector of each input.
  using Reader = std::function<Expr(size_t input)>;
  Vectors elements(int lanes, const Reader& reader);
  Vectors starts(int lanes, const Reader& reader);
  Vectors combine(const Vectors& earlier, const Vectors& later) {
    return combined(reduction(), earlier, later);
  }

  /// On the stack, with `levels` times `size` of each.
  Accumulators accumulators(int size, int levels = 1);
  /// The call's state.
  Accumulators state();

 private:
  Vectors inputs(const Reader& reader);

  std::vector<Element> operands_;
  Call call_;
  std::vector<Strides> strides_;
};

}  // namespace stride0
