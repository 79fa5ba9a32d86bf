// The parts that the code of a product is made from. It takes a TileCall or a PackCall
// (runtime/abi/product_call.h).
#pragma once

#include "lowering/emit/kernel_code.h"
#include "runtime/abi/product_call.h"

namespace stride0 {

class ProductCode : public KernelCode {
 public:
  ProductCode(const Kernel& kernel, const Halide::Target& target);

  [[nodiscard]] int inputs() const { return static_cast<int>(conversions_.size()); }
  /// Whether it is a matrix product, of two factors that may change places.
  [[nodiscard]] bool has_factors() const { return op_.order == RegionOp::InChains; }
  [[nodiscard]] bool packs_alike(int a, int b) const {
    return conversions_[a].scalars == conversions_[b].scalars;
  }
  [[nodiscard]] Halide::Type given_type(int input) const;
  [[nodiscard]] Halide::Type packed_type(int input) const;
  [[nodiscard]] Halide::Type result_type() const;

  /// A member of the call.
  Expr word(size_t offset);
  /// A buffer there.
  std::string at(const Expr& address);
  Expr word_of(const std::string& buffer, const Expr& index);
  void prefetch(const std::string& buffer, const Expr& bytes);
  /// Whether each lane is among the first `count`.
  static Expr first_lanes(int lanes, const Expr& count);

  Expr packed(int input, const Expr& given);
  Expr start(int lanes);
  /// With one more position, of which there is a vector for each packed input.
  Expr advanced(const Expr& sum, const Vectors& packed);
  Expr merged(const Expr& earlier, const Expr& later);

 private:
  const RegionOp& op_;
  RegionOp combiner_;
  ScalarFunction map_;                       // on packed inputs
  std::vector<ScalarFunction> conversions_;  // for each input
  int buffers_ = 0;
};

}  // namespace stride0
