// Writes Halide statements one after another. A reduction's order is fixed down to its lanes, which
// Halide's scheduling language cannot say, so its loops are written out.
#pragma once

#include <Halide.h>

#include <functional>

namespace stride0 {

using Halide::Expr;

/// Indices and counts are 64-bit.
inline Expr index_of(int64_t value) { return Expr(value); }

inline Expr widened(const Expr& value, int lanes) {
  return value.type().lanes() == lanes ? value : Halide::Internal::Broadcast::make(value, lanes);
}

/// Halide has no loop without a count. A call of this ends the body of one that stands in for it,
/// and the generators make its first argument that loop's condition. The second is its counter.
constexpr const char* again_function = "stride0_again";
/// Until then LLVM trusts the count, and would work out the states after that many iterations. It
/// cannot once their buffers have been passed to this.
constexpr const char* hide_function = "stride0_hide";
/// Reads an int that another thread may change.
constexpr const char* poll_function = "stride0_poll";

class Statements {
 public:
  using Body = std::function<void()>;

  /// Computes a value here, for the rest of the enclosing body.
  Expr let(const Expr& value);
  /// Makes `name` a buffer at the address that a 64-bit word holds.
  void name_buffer(const std::string& name, const Expr& address);
  /// A buffer on the stack, which is registers if all its indices are constant.
  std::string allocate(Halide::Type type, int size);

  /// Element `index` and `lanes - 1` more, `stride` apart. A mask leaves out those where it is
  /// false.
  static Expr load(Halide::Type type, const std::string& buffer, const Expr& index, int lanes,
                   const Expr& stride = index_of(1), const Expr& mask = {});
  void store(const std::string& buffer, const Expr& index, const Expr& value,
             const Expr& stride = index_of(1), const Expr& mask = {});

  void append(const Halide::Internal::Stmt& statement) { open_.push_back({statement}); }
  /// For a call with an effect.
  void perform(const Expr& call) { open_.push_back({Halide::Internal::Evaluate::make(call)}); }

  /// From 0. The count must fit 32 bits.
  void loop(const Expr& count, const std::function<void(const Expr&)>& body);
  /// Runs the body, and again for as long as it gives true.
  void repeat(const std::function<Expr()>& body);
  void when(const Expr& condition, const Body& then, const Body& otherwise = {});

  Halide::Internal::Stmt finish();

 private:
  /// A statement, or else a value for those after it.
  struct Item {
    Halide::Internal::Stmt statement;
    std::string name;
    Expr value;
  };
  struct Buffer {
    std::string name;
    Halide::Type type;
    int size;
  };
  Halide::Internal::Stmt nested(const Body& body);
  Halide::Internal::Stmt close(size_t first);
  std::string new_name(char letter) { return letter + ("$" + std::to_string(names_++)); }

  std::vector<Item> open_;
  std::vector<Buffer> buffers_;
  int names_ = 0;
};

}  // namespace stride0
