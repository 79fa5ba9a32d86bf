// Scalar expressions over views, with equal ones shared. A Load's payload is its view's register.
#pragma once

#include <functional>
#include <map>
#include <set>

#include "program/program.h"

namespace stride0 {

using Expression = int;

class Expressions {
 public:
  Expression load(Element type, Register view) {
    return intern({Scalar::Load, type, static_cast<std::uint64_t>(view)});
  }
  /// Of a real type.
  Expression look_up(Element type, Register table, Expression offset) {
    return intern({Scalar::Lookup, type, static_cast<std::uint64_t>(table), {}, {offset, -1, -1}});
  }
  Expression constant(Element type, Bits bits);
  Expression position() { return intern({Scalar::Position, Element::I32}); }
  Expression apply(Op op, Element type, const std::vector<Expression>& operands);
  /// A kernel's outputs, for these inputs.
  std::vector<Expression> apply(const ScalarFunction& function,
                                const std::vector<Expression>& inputs);
  /// Itself, unless it is complex.
  std::vector<Expression> real_parts(Expression expression);
  [[nodiscard]] Element element(Expression expression) const { return all_[expression].element; }

  /// Its view, if the expression is one load.
  [[nodiscard]] std::optional<Register> loaded_view(Expression expression) const;
  [[nodiscard]] std::vector<Register> views(const std::vector<Expression>& roots) const;

  /// Operands before their users, in an order that depends only on the structure.
  [[nodiscard]] std::vector<Expression> reachable(const std::vector<Expression>& roots) const;

  /// Replaces every load. That of a table must become a load again.
  Expression map_loads(Expression root,
                       const std::function<Expression(Element, Register)>& replacement);

  struct Measure {
    int cost = 0;
    int inputs = 0;
    bool counts = false;
    bool looks_up = false;
  };
  [[nodiscard]] Measure measure(const std::vector<Expression>& roots) const;
  [[nodiscard]] bool share_a_look_up(Expression a, Expression b) const;

  /// The kernel for real-valued roots over real loads, and the view of each of its inputs.
  [[nodiscard]] std::pair<ScalarFunction, std::vector<Register>> extract(
      const std::vector<Expression>& roots) const;

  /// Those of the arithmetic, or of the loads if there is none.
  [[nodiscard]] std::set<int> locations(const std::vector<Expression>& roots) const;

  int location = 0;  // in the graph, for new expressions

 private:
  Expression intern(const Scalar& scalar);

  std::vector<Scalar> all_;
  std::vector<int> locations_;
  std::map<Scalar, Expression> known_;
};

}  // namespace stride0
