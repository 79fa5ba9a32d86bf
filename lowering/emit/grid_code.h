// The parts that a GPU kernel is made from: its argument (runtime/gpu/grid_call.h), its accesses,
// and what threads exchange. The statements are one thread's. They are scalar, but for wide
// accesses, and their indices are unsigned, so that they may wrap.
#pragma once

#include "lowering/emit/kernel_code.h"
#include "runtime/gpu/grid_call.h"

namespace stride0 {

inline Expr word_of(int64_t value) { return Expr(static_cast<uint32_t>(value)); }
inline Expr as_word(const Expr& value) { return Halide::cast<uint32_t>(value); }
inline Expr as_index(const Expr& value) { return Halide::cast<int64_t>(value); }
/// Of a word, rounded down.
inline Expr log2_of(const Expr& word) { return word_of(31) - count_leading_zeros(word); }

/// Only the places of its members matter: `given(grid_call.count)` is what a launch has put there.
inline constexpr runtime::GridCall grid_call{};
Expr given_at(const void* member, Halide::Type type);
template <typename T>
Expr given(const T& member) {
  return given_at(&member, Halide::type_of<T>());
}

std::vector<Halide::Type> storage_of(std::span<const Element> types);

class GridCode : public KernelCode {
 public:
  // The names that the statements leave open. An operand's index counts its own elements, also
  // where a wide access moves them as words. That of another buffer counts what is accessed.
  static constexpr const char* call_buffer = "call";
  static constexpr const char* work_buffer = "work";
  static constexpr const char* shared_buffer = "shared";
  /// The shared memory that a CUDA device has beyond the usual, and how much the launch got.
  static constexpr const char* spare_buffer = "spare";
  static constexpr const char* spare_bytes_variable = "spare_bytes";
  static constexpr const char* thread_variable = "thread";
  static constexpr const char* block_variable = "block";
  /// Takes an operand's buffer, an index and a value. The name ends with the op, and `_signed` if
  /// it is.
  static constexpr const char* atomic_prefix = "stride0_atomic_";

  /// No block will have more than `most_threads`. `by_value` is as in stride0_grid.
  GridCode(const Kernel& kernel, const Halide::Target& target, int most_threads, uint32_t by_value);

  [[nodiscard]] const Kernel& kernel() const { return kernel_; }
  [[nodiscard]] bool on_cuda() const { return target().has_feature(Halide::Target::CUDA); }
  [[nodiscard]] Halide::Type type_of(size_t operand) const { return types_[operand]; }
  [[nodiscard]] size_t operand_count() const { return types_.size(); }
  [[nodiscard]] int most_threads() const { return most_threads_; }
  [[nodiscard]] int shared_bytes() const { return shared_bytes_; }
  [[nodiscard]] size_t call_bytes() const { return call_bytes_; }

  static Expr thread();
  static Expr block();
  static Expr term(size_t operand, int slot, Halide::Type type);
  /// One of those that follow the call's operands.
  Expr word(size_t number, Halide::Type type);
  /// By a member of `grid_call`.
  Expr quotient(const Expr& index, const runtime::Divisor& divisor);
  /// Those of an index over `axes` axes, the first of which has this slot.
  Vectors quotients(const Expr& index, int slot, int axes);
  /// An operand's element, as a signed `type`.
  Expr locate(size_t operand, const Vectors& quotients, int slot, Halide::Type type);

  /// Of a table, it gives the index.
  Expr read(size_t operand, const Expr& index);
  void write(size_t operand, const Expr& index, const Expr& value);
  /// `count` elements in the words that hold them. Nothing waits for these until they are unpacked.
  Vectors read_wide(size_t input, const Expr& index, int count);
  Vectors unpack(size_t input, const Vectors& words, int count);
  void write_wide(size_t operand, const Expr& index, const Vectors& values);
  /// Of integers, with an op that is orderless.
  void combine_atomically(size_t operand, const Expr& index, Op op, bool is_signed,
                          const Expr& value);

  /// For code whose tables are not the kernel's operands. It takes an input and an index.
  void look_up_by(std::function<Expr(size_t, const Expr&)> read) { read_table_ = std::move(read); }

  /// Some outputs of an op's map, or of its body.
  Vectors compute(const ScalarFunction& function, std::span<const int> outputs,
                  const Vectors& inputs, const Expr& position = {});
  /// `later` holds elements, or accumulators of later positions.
  Vectors combine(const RegionOp& reduction, const Vectors& earlier, const Vectors& later);

  /// An array in the memory that a block shares.
  struct Shared {
    Halide::Type type;
    int first;
  };
  using Arrays = std::vector<Shared>;
  /// Gives the place of bytes that nothing else will use. It must precede `share`.
  int reserve(int bytes);
  /// Of `count` elements each, from a place that has been reserved.
  Arrays arrays_at(int place, const std::vector<Halide::Type>& types, int count);
  Arrays keep(const std::vector<Halide::Type>& types, int count);
  /// They replace those that it gave before.
  Arrays share(const std::vector<Halide::Type>& types, int count);
  Expr load_shared(const Shared& array, const Expr& index);
  void store_shared(const Shared& array, const Expr& index, const Expr& value);
  Vectors load_shared(const Arrays& arrays, const Expr& index);
  void store_shared(const Arrays& arrays, const Expr& index, const Vectors& values);

  void barrier();
  /// For CUDA.
  void warp_barrier();
  /// The values of the thread whose number differs in the bit `distance`, which is under 32. On
  /// CUDA the whole warp must take part, and otherwise the whole block.
  Vectors exchange(const Vectors& values, const Expr& distance);
  /// For any distance, which all threads of the block must agree on.
  Vectors exchange_in_block(const Vectors& values, const Expr& distance);

 private:
  Expr look_up(Halide::Type type, size_t operand, const Expr& index, const Expr& offset,
               int64_t entries) override;
  Expr read_element(size_t input, const Expr& index);
  Vectors exchange_through_memory(const Vectors& values, const Expr& distance);

  const Kernel& kernel_;
  std::vector<Halide::Type> types_;
  int most_threads_;
  uint32_t by_value_;
  size_t call_bytes_;
  std::function<Expr(size_t, const Expr&)> read_table_;
  int reserved_bytes_ = 0;
  int shared_bytes_ = 0;
};

/// Values that outlive a branch, or an iteration of a loop.
class Locals {
 public:
  explicit Locals(Statements& code) : code_(&code) {}
  Locals(Statements& code, const Vectors& first) : code_(&code) { set(first); }
  /// The first call fixes their types.
  void set(const Vectors& values);
  [[nodiscard]] Vectors get() const;

 private:
  Statements* code_;
  std::vector<std::pair<std::string, Halide::Type>> buffers_;
};

/// `chosen` where the condition holds.
Vectors select_each(const Expr& condition, const Vectors& chosen, Vectors others);
std::vector<Halide::Type> types_of(const Vectors& values);
Vectors zeros_of(const std::vector<Halide::Type>& types);

}  // namespace stride0
