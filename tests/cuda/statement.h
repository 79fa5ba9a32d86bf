// One instruction on its way from text to a handler.
#pragma once

#include <algorithm>
#include <initializer_list>
#include <type_traits>
#include <utility>

#include "tests/cuda/failure.h"
#include "tests/cuda/program.h"

namespace stride0::stand_in {

using Half = _Float16;

/// A decoder takes the modifiers that it knows. Any that is left over is an error.
struct Statement {
  std::string_view name;
  std::vector<std::string_view> modifiers;
  std::vector<Operand> operands;
  /// The first operand was a list, as in `{a, b}` or `a|p`.
  bool has_several_results = false;
  Instruction instruction;
  int least_capability = 0;

  bool take(std::string_view modifier) {
    const auto found = std::ranges::find(modifiers, modifier);
    if (found == modifiers.end()) return false;
    modifiers.erase(found);
    return true;
  }

  /// The position among `choices` of the one that was taken, or -1.
  int take_one_of(std::initializer_list<std::string_view> choices) {
    for (const std::string_view& choice : choices)
      if (take(choice)) return static_cast<int>(&choice - choices.begin());
    return -1;
  }

  /// Takes the last modifier, and calls `use` with a value of the type that it names.
  template <typename Use>
  void with_integer_type(Use use) {
    if (take_last("u8") || take_last("b8")) return use(uint8_t{});
    if (take_last("u16") || take_last("b16")) return use(uint16_t{});
    if (take_last("u32") || take_last("b32")) return use(uint32_t{});
    if (take_last("u64") || take_last("b64")) return use(uint64_t{});
    if (take_last("s8")) return use(int8_t{});
    if (take_last("s16")) return use(int16_t{});
    if (take_last("s32")) return use(int32_t{});
    if (take_last("s64")) return use(int64_t{});
  }

  template <typename Use>
  void with_float_type(Use use) {
    if (take_last("f16")) return use(Half{});
    if (take_last("f32")) return use(float{});
    if (take_last("f64")) return use(double{});
  }

  template <typename Use>
  void with_type(Use use) {
    is_float() ? with_float_type(use) : with_integer_type(use);
  }

  /// For instructions that only move bits.
  template <typename Use>
  void with_storage_type(Use use) {
    if (take_last("pred")) return use(uint8_t{});
    if (take_last("f32")) return use(uint32_t{});
    if (take_last("f64")) return use(uint64_t{});
    with_integer_type(use);
  }

  [[nodiscard]] bool is_float() const {
    return !modifiers.empty() && modifiers.back().starts_with('f');
  }

  void append_constant(uint64_t constant) { operands.push_back({Zero, constant}); }

  void runs(size_t operand_count, Handler handler) {
    if (operands.size() == operand_count) instruction.run = handler;
  }

  /// The first operand becomes `function` of the others, which are read as its parameters' types.
  template <typename Function>
  void computes(Function /*function*/) {
    bind(&Function::operator());
  }

 private:
  bool take_last(std::string_view modifier) {
    if (modifiers.empty() || modifiers.back() != modifier) return false;
    modifiers.pop_back();
    return true;
  }

  template <typename T>
  static T flushed(T value, const Instruction& instruction) {
    if constexpr (std::is_same_v<T, float>)
      if (instruction.flushes_subnormals && __builtin_fabsf(value) < 0x1p-126F) return value * 0;
    return value;
  }

  template <typename T>
  static void finish(Thread& thread, const Instruction& instruction, T value) {
    if constexpr (!std::is_integral_v<T>) {
      if (instruction.saturates) value = value > 0 ? std::min(value, T{1}) : T{0};
      // Only f64 keeps a NaN's sign and payload.
      if (sizeof(T) < 8 && __builtin_isnan(value))
        return thread.write(instruction.operands[0], sizeof(T) == 4 ? 0x7fffffff : 0x7fff);
    }
    thread.write(instruction.operands[0], flushed(value, instruction));
  }

  template <typename Function, typename Value, typename... Inputs>
  void bind(Value (Function::* /*signature*/)(Inputs...) const) {
    runs(1 + sizeof...(Inputs), [](Thread& thread, const Instruction& self) {
      [&]<size_t... n>(std::index_sequence<n...>) {
        finish(thread, self,
               Function{}(flushed(thread.read<Inputs>(self.operands[n + 1]), self)...));
      }(std::index_sequence_for<Inputs...>{});
    });
  }
};

/// Each sets the handler if it knows the statement, and leaves other names alone.
void decode_bits(Statement& statement);
void decode_arithmetic(Statement& statement);
void decode_access(Statement& statement);
void decode_control(Statement& statement);

/// Copies local memory: to, from, bytes. Calls pass their parameters with it.
void copy_local(Thread& thread, const Instruction& self);

}  // namespace stride0::stand_in
