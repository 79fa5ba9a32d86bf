#include "runtime/shapes/product_nest.h"

#include <cmath>

#include "runtime/abi/reduction_order.h"
#include "runtime/integers.h"
#include "runtime/machine.h"

namespace stride0::runtime {
namespace {

/// The choice is made for the widest vectors, so that all levels of a library share their patterns.
constexpr int vector_bytes = 64;
/// Other reductions have good code of their own, which a tile beats only from these sizes on.
constexpr int64_t least_rows = 8;
constexpr int64_t least_columns = 24;
constexpr int64_t least_batched_results = 256;
constexpr double cycles_for_a_call = 120;

/// While variants are still being chosen, it may get any.
bool has_code(const stride0_kernel& kernel, ProductSides sides) {
  const auto serves = [&](const stride0_variant& variant) {
    for (int i = 0; i <= kernel.inputs; ++i)
      if (variant.serves.access[i] != access_in_product(kernel, sides, i)) return false;
    return variant.serves.least_cpu <= machine().level && variant.serves.size_class == AnySize;
  };
  return kernel.variant_count == 0 ||
         std::any_of(kernel.variants, kernel.variants + kernel.variant_count, serves);
}

class Chooser {
 public:
  Chooser(const stride0_kernel& kernel, std::span<const Operand> operands,
          std::span<const Axis> reduced, std::span<const Axis> kept)
      : kernel_(kernel),
        operands_(operands),
        reduced_(reduced),
        kept_(kept),
        lanes_(vector_bytes / operands.back().bytes) {}

  /// Some neighbouring kept axes, as one.
  struct Columns {
    size_t first;
    size_t end;
    Axis axis;
    ProductSides sides;
  };

  [[nodiscard]] Columns choose() const {
    if (kernel_.order != ReductionOrder::Chains) {
      const Columns last = columns_from(0);
      const bool is_in_order = reduced_.size() == 1 || kernel_.tile_order == ReductionOrder::Chains;
      const bool pays = is_in_order && positions(reduced_) <= longest_segment &&
                        last.axis.extent >= least_columns && rows_for(last) >= least_rows;
      return pays && has_code(kernel_, last.sides) ? last : Columns{};
    }
    Columns best{};
    double least = cycles_without_tiles();
    const auto consider = [&](const Columns& own) {
      if (const double cycles = cycles_for_a_term(own);
          cycles < least && has_code(kernel_, own.sides)) {
        best = own;
        least = cycles;
      }
    };
    for (size_t first = 0; first < kept_.size();) {
      Columns own = columns_from(first);
      first = own.end;
      const unsigned moving = own.sides.column_inputs;
      own.sides.exchanges = moving == 1;
      if (moving == 1 || moving == 2) consider(own);
      for (const int input : {0, 1}) {
        own.sides = {moving & ~(1U << input), 1U << input, full_stride(own.axis, input),
                     input == 1};
        if (own.sides.full_stride != 0 && rows_for(own) > 1) consider(own);
      }
    }
    return best;
  }

  [[nodiscard]] bool is_a_row(const Axis& axis, const Columns& columns) const {
    const ProductSides sides = columns.sides;
    return (inputs_along(axis) &
            (sides.full_inputs != 0 ? ~sides.full_inputs : sides.column_inputs)) == 0;
  }

 private:
  [[nodiscard]] unsigned inputs_along(const Axis& axis) const {
    unsigned inputs = 0;
    for (int i = 0; i < kernel_.inputs; ++i) inputs |= axis.strides[i] != 0 ? 1U << i : 0;
    return inputs;
  }

  [[nodiscard]] bool is_dense(const Axis& axis, int operand) const {
    return axis.strides[operand] == operands_[operand].bytes;
  }

  /// 0 if it cannot be a full input. Only in scratch memory may a vector reach past its end.
  [[nodiscard]] int full_stride(const Axis& axis, int input) const {
    const Operand& own = operands_[input];
    const bool may_overrun = own.memory->kind == Memory::Scratch;
    if (own.bytes != operands_.back().bytes) return 0;
    if (is_dense(axis, input)) return may_overrun || axis.extent % lanes_ == 0 ? 1 : 0;
    return may_overrun && axis.strides[input] == int64_t{2} * own.bytes ? 2 : 0;
  }

  [[nodiscard]] Columns columns_from(size_t first) const {
    Columns own{first, first + 1, kept_[first], {inputs_along(kept_[first])}};
    const auto goes_on = [&](const Axis& next) {
      for (size_t i = 0; i < operands_.size(); ++i)
        if (next.strides[i] != own.axis.strides[i] * own.axis.extent) return false;
      return true;
    };
    while (own.end < kept_.size() && goes_on(kept_[own.end]))
      own.axis.extent *= kept_[own.end++].extent;
    return own;
  }

  [[nodiscard]] int64_t rows_for(const Columns& columns) const {
    int64_t rows = 1;
    for (size_t i = 0; i < kept_.size(); ++i)
      if ((i < columns.first || i >= columns.end) && is_a_row(kept_[i], columns))
        rows *= kept_[i].extent;
    return rows;
  }

  /// The loops of other code take a whole batch in one call.
  [[nodiscard]] double cycles_without_tiles() const {
    double least = 3;
    for (const Axis& axis : kept_)
      if (is_dense(axis, 0) && is_dense(axis, 1))
        least = 3.0 / static_cast<double>(std::min(axis.extent, lanes_));
    // A lone matrix has no calls to save, and its pattern may have no code but the general.
    return positions(kept_) < least_batched_results ? HUGE_VAL : least;
  }

  /// Roughly, with the packing of its input and the stores of its results.
  [[nodiscard]] double cycles_for_a_term(const Columns& columns) const {
    const int input = columns.sides.has_columns(0) ? 0 : 1;
    const auto lanes = static_cast<double>(lanes_);
    const auto rows = static_cast<double>(rows_for(columns));
    const auto vectors = static_cast<double>(divide_up(columns.axis.extent, lanes_));
    const bool is_transposed = !reduced_.empty() && is_dense(reduced_[0], input);
    double packing = is_transposed ? 4 : 2 * lanes;
    if (is_dense(columns.axis, input) || columns.sides.column_inputs == 0) packing = 1;
    const double storing = is_dense(columns.axis, kernel_.inputs) ? 1 : 1.5 * lanes;
    // Each sum waits for its last term, and a narrow tile for its loads.
    const double adding = std::max(0.45 + 0.2 / vectors, 4 / (rows * std::min(vectors, 4.0))) +
                          0.4 * columns.sides.full_stride;
    const auto terms = static_cast<double>(positions(reduced_));
    return ((adding + packing / rows + storing / terms) * vectors +
            cycles_for_a_call / (rows * terms)) /
           static_cast<double>(columns.axis.extent);
  }

  const stride0_kernel& kernel_;
  std::span<const Operand> operands_;
  std::span<const Axis> reduced_;
  std::span<const Axis> kept_;
  int64_t lanes_;
};

}  // namespace

int64_t positions(std::span<const Axis> axes) {
  int64_t count = 1;
  for (const Axis& axis : axes) count *= axis.extent;
  return count;
}

Access access_in_product(const stride0_kernel& kernel, ProductSides sides, int place) {
  const int operand = sides.place_of(place);
  if (sides.is_full(operand))
    return {sides.full_stride == 1 ? Along::Dense : Along::Stride2, Across::Apart};
  if (operand >= kernel.inputs || sides.has_columns(operand))
    return {Along::Columns, Across::Apart};
  if (sides.full_inputs != 0) return {Along::Expands, Across::Repeats};
  return {Along::Rows, Across::Apart};
}

ProductNest as_a_product(Planner& planner, const stride0_kernel& kernel,
                         std::span<const Operand> operands, std::span<const Axis> reduced,
                         std::span<const Axis> kept) {
  if (kernel.tile_order == ReductionOrder::None || kept.empty()) return {};
  const Chooser chooser(kernel, operands, reduced, kept);
  const Chooser::Columns columns = chooser.choose();
  if (!columns.sides.exist()) return {};
  if (columns.sides.full_inputs != 0) planner.plan.scratch_slack = int64_t{2} * vector_bytes;
  const auto axes_that = [&](bool are_rows) {
    const auto axes = planner.make<Axis>(std::ssize(kept));
    size_t count = 0;
    for (size_t i = 0; i < kept.size(); ++i)
      if ((i < columns.first || i >= columns.end) && chooser.is_a_row(kept[i], columns) == are_rows)
        axes[count++] = kept[i];
    return axes.first(count);
  };
  const auto one_axis = planner.make<Axis>(1);
  one_axis[0] = columns.axis;
  return {columns.sides, one_axis, axes_that(true), axes_that(false)};
}

}  // namespace stride0::runtime
