// The parts that a GPU kernel is made from: its argument (runtime/gpu/grid_call.h), its accesses,
// and what threads exchange. The statements are one thread's. They are scalar, but for wide
// accesses, and their indices are unsigned, so that they may wrap.
#pragma once

#include "lowering/emit/kernel_code.h"
#include "runtime/gpu/grid_call.h"

namespace stride0 {

inline Expr word_of(int64_t value) { return Expr(static_cast<uint32_t>(value)); }

class GridCode : public KernelCode {
 public:
  // The names that the statements leave open. An index counts a buffer's own elements, also where
  // a wide access moves them as words.
  static constexpr const char* call_buffer = "call";
  static constexpr const char* shared_buffer = "shared";
  static constexpr const char* thread_variable = "thread";
  static constexpr const char* block_variable = "block";

  /// No block will have more than `most_threads`.
  GridCode(const Kernel& kernel, const Halide::Target& target, int most_threads);

  [[nodiscard]] const Kernel& kernel() const { return kernel_; }
  [[nodiscard]] Halide::Type type_of(size_t operand) const { return types_[operand]; }
  [[nodiscard]] size_t operand_count() const { return types_.size(); }
  [[nodiscard]] int most_threads() const { return most_threads_; }
  [[nodiscard]] int shared_bytes() const { return shared_bytes_; }

  static Expr thread();
  static Expr block();
  /// The member of GridCall at this offset.
  static Expr member(size_t offset, Halide::Type type = Halide::UInt(32));
  static Expr term(size_t operand, int slot, Halide::Type type);
  /// By the Divisor at this offset.
  Expr quotient(const Expr& index, size_t divisor);
  /// Those of an index over `axes` axes, the first of which has this slot.
  Vectors quotients(const Expr& index, int slot, int axes);
  /// An operand's element, as a signed `type`.
  Expr locate(size_t operand, const Vectors& quotients, int slot, Halide::Type type);

  /// Of a table, it gives the index.
  Expr read(size_t input, const Expr& index);
  void write(size_t operand, const Expr& index, const Expr& value);
  /// `count` elements in the words that hold them. Nothing waits for these until they are unpacked.
  Vectors read_wide(size_t input, const Expr& index, int count);
  Vectors unpack(size_t input, const Vectors& words, int count);
  void write_wide(size_t operand, const Expr& index, const Vectors& values);

  /// Some outputs of a kernel or a link, or of the body of its reduction.
  Vectors compute(const ScalarFunction& function, std::span<const int> outputs,
                  const Vectors& inputs, const Expr& position = {});
  /// `later` holds elements, or accumulators of later positions.
  Vectors combine(const RegionOp& reduction, const Vectors& earlier, const Vectors& later);

  /// An array in the memory that a block shares.
  struct Shared {
    Halide::Type type;
    int first;
  };
  /// Arrays of `count` elements. They replace all earlier ones.
  std::vector<Shared> share(const std::vector<Halide::Type>& types, int count);
  Expr load_shared(const Shared& array, const Expr& index);
  void store_shared(const Shared& array, const Expr& index, const Expr& value);
  void barrier();
  /// The values of the thread whose number differs in the bit `distance`, which is under 32. Every
  /// thread of the block must take part.
  Vectors exchange(const Vectors& values, const Expr& distance);

 private:
  Expr look_up(Halide::Type type, size_t operand, const Expr& index, const Expr& offset,
               int64_t entries) override;
  Expr read_element(size_t input, const Expr& index);

  const Kernel& kernel_;
  std::vector<Halide::Type> types_;
  int most_threads_;
  int shared_bytes_ = 0;
};

/// Values that outlive a branch, or an iteration of a loop.
class Locals {
 public:
  explicit Locals(Statements& code) : code_(&code) {}
  /// The first call fixes their types.
  void set(const Vectors& values);
  [[nodiscard]] Vectors get() const;

 private:
  Statements* code_;
  std::vector<std::pair<std::string, Halide::Type>> buffers_;
};

/// `chosen` where the condition holds.
Vectors select_each(const Expr& condition, const Vectors& chosen, Vectors others);

}  // namespace stride0
