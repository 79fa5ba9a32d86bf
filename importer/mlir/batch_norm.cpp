// HLO's three batch normalisations, as the specification expands them.
#include <mlir/IR/BuiltinAttributes.h>

#include "graph/builder/movement.h"
#include "graph/builder/reductions.h"
#include "importer/mlir/translator.h"

namespace stride0 {
namespace {

/// The first operand, with a vector of statistics along its feature axis. The 16-bit floats are
/// widened, since a sum over a batch overflows f16.
class Batch {
 public:
  Batch(const Site& site, size_t operands) : site_(site), b_(site.b) {
    if (site.translator.is_elementwise()) b_.fail(reduction_in_elementwise_body);
    type_ = b_.element(site.exactly(operands)[0]);
    if (!is(type_, Floating)) b_.fail("it is not defined for elements of type ", name_of(type_));
    x_ = widened(0);
    feature_ = site.integer("feature_index");
    b_.check_axes({feature_}, b_.rank(x_), "feature_index");
    others_ = axis_range(b_.rank(x_));
    std::erase(others_, feature_);
  }

  Values infer() { return narrowed({normalise(statistic(3), statistic(4))}); }

  Values train() {
    const Value mean = mean_of(x_);
    const Value deviation = centre(mean);
    const Value variance = mean_of(b_.map(Op::Multiply, {deviation, deviation}));
    return narrowed({normalise(mean, variance), mean, variance});
  }

  Values differentiate() {
    const Value deviation = centre(statistic(2));
    const Value variance = with_epsilon(statistic(3));
    const Value root = b_.map(Op::Sqrt, {variance});
    const Value gradient = widened(4);
    if (b_.rank(gradient) != b_.rank(x_)) b_.fail("operand 4 must have the rank of operand 0");
    const Value total = sum(gradient);
    const Value moment = sum(b_.map(Op::Multiply, {gradient, deviation}));
    const Value slope = b_.map(Op::Divide, {per_element(moment), variance});
    const Value unexplained = b_.map(
        Op::Subtract,
        {apply(Op::Subtract, gradient, per_element(total)), apply(Op::Multiply, deviation, slope)});
    return narrowed({apply(Op::Multiply, unexplained, b_.map(Op::Divide, {statistic(1), root})),
                     b_.map(Op::Divide, {moment, root}), total});
  }

 private:
  Value widened(size_t index) {
    if (b_.element(site_.operands[index]) != type_)
      b_.fail("operand ", index, " must have elements of type ", name_of(type_));
    return b_.convert(site_.operands[index], accumulation_type(type_));
  }

  Values narrowed(Values results) {
    for (Value& result : results) result = b_.convert(result, type_);
    return results;
  }

  Value statistic(size_t index) {
    const Value vector = widened(index);
    if (b_.rank(vector) != 1) b_.fail("operand ", index, " must have rank 1");
    const Values extents = {b_.extent(vector, 0), b_.extent(x_, feature_)};
    b_.require(b_.map(Op::Equal, extents),
               str("operand ", index, " has {0} entries, but there are {1} features"), extents);
    return vector;
  }

  /// Combines each element with its feature's entry.
  Value apply(Op op, Value tensor, Value vector) {
    return b_.map(op, {tensor, b_.broadcast(vector, b_.vector(b_.extents(x_)), b_.rank(x_),
                                            {feature_}, {AxisRule::Keeps})});
  }

  Value sum(Value tensor) {
    return others_.empty() ? tensor : reduce(b_, Op::Add, tensor, b_.number(0, x_), others_);
  }

  Value per_element(Value total) {
    Value count = b_.integer(1);
    for (const int64_t axis : others_) count = b_.map(Op::Multiply, {count, b_.extent(x_, axis)});
    return b_.map(Op::Divide, {total, b_.convert(count, b_.element(x_))});
  }

  Value mean_of(Value tensor) { return per_element(sum(tensor)); }
  Value centre(Value mean) { return apply(Op::Subtract, x_, mean); }

  Value with_epsilon(Value variance) {
    const auto epsilon = mlir::dyn_cast_or_null<mlir::FloatAttr>(site_.find("epsilon"));
    if (!epsilon) b_.fail("it needs the attribute 'epsilon', a float");
    return b_.map(Op::Add, {variance, b_.number(epsilon.getValueAsDouble(), x_)});
  }

  Value normalise(Value mean, Value variance) {
    const Value unit = apply(Op::Divide, centre(mean), b_.map(Op::Sqrt, {with_epsilon(variance)}));
    const Value scaled = apply(Op::Multiply, unit, statistic(1));
    return apply(Op::Add, scaled, statistic(2));
  }

  const Site& site_;
  Builder& b_;
  Element type_;
  Value x_;
  int64_t feature_;
  Axes others_;
};

}  // namespace

Values translate_batch_norm(const Site& site) {
  if (site.name == "batch_norm_training") return Batch(site, 3).train();
  return site.name == "batch_norm_grad" ? Batch(site, 5).differentiate() : Batch(site, 5).infer();
}

}  // namespace stride0
