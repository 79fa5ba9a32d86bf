// Fuses look-ups and scatters. Their operand is a *table*: a view of the window at index 0, to
// whose elements the kernel adds an offset. Every offset is clamped or checked here, so none can
// leave the operand.
#pragma once

#include <map>

#include "program/fusion/storage.h"
#include "program/shapes/affine_views.h"

namespace stride0 {

class Indexing {
 public:
  Indexing(const Graph& graph, Shapes& shapes, Assembler& code, Expressions& expressions,
           Stages& stages, Storage& values)
      : graph_(graph),
        shapes_(shapes),
        code_(code),
        expressions_(expressions),
        stages_(stages),
        values_(values) {}

  Expression looked_up(Value value);
  Expression scattered(Value value);

 private:
  /// An index, and the last one at which the window fits.
  struct Index {
    Expression given;
    Expression last;
  };

  Registers window_of(const Node& node, Value domain);
  std::vector<Index> indices_of(const Node& node, Value domain);
  Expression from_host(Register scalar, Element type, Value domain);
  Register table_of(const Node& node, Register plain, Value domain);
  Expression settled(Expression position, Value domain);
  std::optional<AffineView> known_view(Register view);
  Expression offset_in(const Node& node, Register plain, Element type,
                       const std::vector<Expression>& indices, Value domain);
  Registers add_scatter(Value first);

  const Graph& graph_;
  Shapes& shapes_;
  Assembler& code_;
  Expressions& expressions_;
  Stages& stages_;
  Storage& values_;
  std::map<Value, Registers> scattered_;  // by the first node of their scatter
};

}  // namespace stride0
