// Statements that evaluate kernels on vectors of any width.
#pragma once

#include <map>
#include <span>

#include "graph/ir/kernel.h"
#include "lowering/emit/statements.h"

namespace stride0 {

/// A vector for each input, output or accumulator.
using Vectors = std::vector<Expr>;

class KernelCode : public Statements {
 public:
  explicit KernelCode(const Halide::Target& target) : target_(target) {}
  virtual ~KernelCode() = default;
  KernelCode(const KernelCode&) = delete;
  KernelCode& operator=(const KernelCode&) = delete;

  static std::string buffer_of(size_t operand);

  // For stepwise kernels, in stepwise.cpp. An input may be a scalar that all lanes share. That of a
  // table is its element's index.

  /// Some of the kernel's scalars. Each is a vector only if it must be.
  Vectors step_through(const ScalarFunction& function, std::span<const int> wanted,
                       const Vectors& inputs);
  /// What a kernel stores, unless it scatters.
  Vectors results_by_statements(const Kernel& kernel, const Vectors& inputs, int lanes);
  /// Combines a scatter's elements with what lies at `indices` of its results.
  void scatter(const Kernel& kernel, const Vectors& inputs, const Vectors& indices);

  /// `later` holds elements, or accumulators of later positions.
  Vectors combined(const RegionOp& reduction, const Vectors& earlier, const Vectors& later);
  /// For accumulators of which it is not known which came first.
  Vectors combined_lanes(const RegionOp& reduction, const Vectors& a, const Vectors& b);

  [[nodiscard]] const Halide::Target& target() const { return target_; }

 protected:
  /// `outputs` are some of the kernel's, and outlive this. If it counts, its position follows
  /// the inputs.
  Vectors evaluate(const ScalarFunction& function, std::span<const int> outputs,
                   const Vectors& inputs, int lanes);

  /// `index` is an element's, or a ramp of them. `offset` is signed, and a vector or a scalar.
  /// It is under `entries`, unless that is 0.
  virtual Expr look_up(Halide::Type type, size_t operand, const Expr& index, const Expr& offset,
                       int64_t entries);

  /// On a CPU: the address of the flag that ends a loop early.
  void set_cancel_flag(const Expr& address) { cancel_flag_ = address; }

 private:
  Vectors iterate(const ScalarFunction& body, Vectors values, int lanes);

  Halide::Target target_;
  Expr cancel_flag_;
  std::map<std::pair<const int*, int>, Vectors> vectorised_;
};

}  // namespace stride0
