// Random programs of shifts, rolls, pads, updates, sibling reductions and time steps.
#pragma once

#include "graph/builder/builder.h"
#include "tests/support.h"

namespace stride0 {

/// Its extents are dynamic, and its slices end a constant before them.
class RandomStencil {
 public:
  explicit RandomStencil(Random& random);

  Graph graph;
  std::vector<Tensor> arguments;

 private:
  struct Item {
    Value value;
    Shape shape;
  };

  int64_t pick(size_t count) { return static_cast<int64_t>(random_() % count); }
  int any_axis() { return static_cast<int>(pick(pick(2) == 0 ? 1 : rank_)); }
  Value less(Value extent, int64_t amount);
  Value number() {
    return b_.number(static_cast<long double>(pick(5) + 2) / 4 + 1, items_[0].value);
  }
  Value mix(Value a, Value b);

  Item recent();
  Item next(const Item& x);
  Item crop(const Item& x, const Shape& shape);
  Item shifted_sum(const Item& x);
  Item rolled(const Item& x);
  Item padded(const Item& x);
  Item halved(const Item& x);
  Item updated(const Item& x, const Item& source);
  Item with_edge(const Item& x);
  Item normalised(const Item& x);
  Item stepped(const Item& x);
  void add_result(Value value);

  Random& random_;
  Builder b_;
  int rank_;
  Element type_;
  std::vector<Item> items_;
};

}  // namespace stride0
