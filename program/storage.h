// Holds each value's pieces during fusion, and stores a value where pieces no longer serve.
#pragma once

#include <set>

#include "program/homes.h"
#include "program/pieces.h"
#include "program/stages.h"

namespace stride0 {

class Storage {
 public:
  Storage(const Graph& graph, const Uses& uses, Shapes& shapes, Assembler& code,
          Expressions& expressions, Stages& stages);

  /// Values are defined in order.
  void define(Value value, Pieces pieces);
  /// Storing one value may change the pieces of others, so ask afterwards.
  [[nodiscard]] const Pieces& pieces(Value value) const { return pieces_[value]; }
  [[nodiscard]] bool is_whole(Value value) const { return pieces_[value].size() == 1; }
  Pieces whole(Value value, Expression expression);

  [[nodiscard]] Expressions::Measure measure(Value value) const;
  /// The whole value, seen through changes of view. It is stored first if it has to be.
  Expression viewed(Value value, const std::vector<ViewOp>& ops);

  /// For a stage that stores a value by itself.
  Register result_view(int index) { return homes_.result(index, false).value(); }
  Expression load_stored(Element type, Register view);

  /// Adds the stages that compute a value. Afterwards it is one piece, which only loads.
  void store(Value value);
  void store_results();

 private:
  std::vector<Store> stores_into(Value value, Register destination);
  void store_into(Value value, Register destination);
  [[nodiscard]] bool reads_any(Expression expression, const std::set<Register>& places) const;
  [[nodiscard]] bool is_in_place(const Piece& piece, Register view) const;
  std::set<Register> overwritten_places(Value value, Register destination);
  void rescue_readers(Value value, Register destination);

  const Graph& graph_;
  const Uses& uses_;
  Shapes& shapes_;
  Assembler& code_;
  Expressions& expressions_;
  Stages& stages_;
  Homes homes_;
  std::vector<Pieces> pieces_;
  Value now_ = 0;             // the node that is being fused
  bool has_updates_;          // without them, no memory is ever overwritten
  std::set<Value> may_read_;  // values that may still be needed, and load stored ones
};

}  // namespace stride0
