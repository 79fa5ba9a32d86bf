// The code of a reduction or a row region, for a *team* of threads to each row or column.
//
// A thread holds a few *items*, each of some *lanes*: neighbouring elements of a row, or columns.
// It loads them first and keeps them in registers, so later ops read no memory again. After a
// reduction, every thread of the team has the result. Subclasses say where the items lie, and
// combine them in the fixed order.
#pragma once

#include "lowering/emit/grid_code.h"
#include "runtime/abi/reduction_order.h"
#include "schedules/family.h"

namespace stride0 {

constexpr int run_length = 1 << runtime::usual_run_shift;
/// The registers that a thread may fill with its loads.
constexpr int most_held_words = 80;

void write_short_rows(GridCode& code, const Layout& layout);
void write_warp_rows(GridCode& code, const Layout& layout);
void write_long_rows(GridCode& code, const Layout& layout);
void write_column_teams(GridCode& code, const Layout& layout);

/// Whether an input comes from memory rather than the cache, as far as its access tells.
inline bool is_streamed(Access access, runtime::GridForm form) {
  return access.across != Across::Repeats &&
         (form == runtime::GridForm::Columns || access.along != Along::Expands);
}
/// For each input, the bytes of it that a thread holds from the start: all of them, or none.
std::vector<int> held_bytes(const Kernel& kernel, const Layout& layout);

class Team {
 public:
  virtual ~Team() = default;
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;

 protected:
  /// For each lane of an item, the values of an op's inputs or outputs.
  using Lanes = std::vector<Vectors>;
  /// Locals for those.
  class Sums {
   public:
    Sums(GridCode& code, const Lanes& first);
    void set(const Lanes& values);
    [[nodiscard]] Lanes get() const;

   private:
    std::vector<Locals> lanes_;
  };

  /// The first element of the row, or of each column. No thread holds it, and all may read it.
  static constexpr int origin = -1;

  Team(GridCode& code, const Layout& layout, int items);

  // Where the items lie.
  [[nodiscard]] virtual int lanes_of(int item) const = 0;
  virtual void if_present(int item, const Statements::Body& body) = 0;
  /// From the start of the thread's row or first column.
  virtual Expr distance(size_t operand, int item, int lane) = 0;
  /// Whether it is this thread that stores an element, or the results if the item is the origin.
  virtual Expr stores(int item, int lane) = 0;
  [[nodiscard]] virtual bool is_shared_by_items(size_t operand) const {
    return layout_.access[operand].along == Along::Expands;
  }
  virtual Lanes reduce(const RegionOp& op) = 0;

  /// Takes the row or the first column with this index among the kept positions.
  void sit_at(const Expr& index);
  /// Starts every load from memory that the registers have room for. The others wait until they are
  /// needed.
  void load_ahead();
  /// Sees each held input of an item.
  void for_each_held(const std::function<void(size_t input, int item, Locals& values)>& visit);
  Vectors load(size_t input, int item);

  /// Runs all the ops.
  void run_ops();
  void map_elements(const RegionOp& op);
  void map_results(const RegionOp& op);
  void finish_results(const RegionOp& op, const Lanes& lanes);
  /// Later ops then compute them again.
  void forget_elements();

  Lanes elements(const RegionOp& op, int item);
  /// What changes no accumulator. A selection has none.
  Vectors identity(const RegionOp& op);
  Lanes combine(const RegionOp& op, const Lanes& earlier, Lanes later);
  /// It is not known which of the two came first. Floats add and multiply alike either way.
  Vectors combine_either_way(const RegionOp& op, const Vectors& a, const Vectors& b);
  /// Of the first `count` items.
  Lanes in_sequence_or_pairwise(const RegionOp& op, int count);
  /// Whether its elements may be partial results, which are combined pairwise if the call says so.
  [[nodiscard]] bool may_take_partial_results(const RegionOp& op) const;
  /// Of `most` values from `first` on, of which the first is present.
  Lanes pairwise(const RegionOp& op, int first, int most,
                 const std::function<void(int, const Statements::Body&)>& if_there,
                 const std::function<Lanes(int)>& value);
  /// Combines the upper half of `across` neighbouring threads with the lower, until one is left.
  Lanes across_threads(const RegionOp& op, const Lanes& own, const Expr& across, int most_across);
  /// The distance of a position along the reduced axes.
  Expr along_reduced_axes(size_t operand, const Expr& position);

  GridCode& code_;
  const Layout& layout_;
  const stride0_grid& grid_;
  std::span<const RegionOp> ops_;
  Vectors origins_;  // in each operand

 private:
  /// An output of an op.
  struct Value {
    const RegionOp* op;
    size_t output;
    std::optional<size_t> operand;  // if it is stored
    Vectors results;                // for each lane, if it has no elements
    std::vector<Locals> items;      // empty unless they are held
  };

  [[nodiscard]] bool is_wide(size_t operand, int item) const {
    return (grid_.wide >> operand & 1) != 0 && lanes_of(item) > 1;
  }
  std::span<Value> outputs_of(const RegionOp& op);
  Vectors source_at(int source, int item);
  Lanes compute(const RegionOp& op, std::span<const int> outputs, int item);
  void store(size_t operand, int item, const Vectors& values);

  int items_;
  std::vector<std::vector<Locals>> held_;  // by input and item
  std::vector<Vectors> shared_inputs_;     // those that are the same for all items
  std::vector<Value> values_;
};

}  // namespace stride0
