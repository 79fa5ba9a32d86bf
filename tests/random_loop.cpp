#include "tests/random_loop.h"

#include "graph/builder/indexing.h"
#include "graph/builder/movement.h"
#include "graph/builder/reductions.h"
#include "graph/loops/loops.h"

namespace stride0 {

class RandomLoop::Drawing {
 public:
  struct Given {
    State arguments;
    Value indices;  // a vector as long as the others
    Value count;    // of iterations
  };

  Drawing(Builder& b, const Given& given, Random::result_type seed, int depth, Values counters)
      : b_(b),
        given_(given),
        random_(seed),
        depth_(depth),
        counters_(std::move(counters)),
        type_(b.element(given.arguments[0])) {}

  State block(const State& start) {
    now_ = start;
    for (int64_t left = 1 + pick(3); left > 0; --left) statement();
    return now_;
  }

  State loop(const State& start) {
    const Random::result_type seed = random_();
    const Value count = pick(5) == 0 ? b_.integer(pick(3), Element::I32) : given_.count;
    const auto condition = [&](const Values& states) {
      return b_.map(Op::Less, {states[3], count});
    };
    const auto body = [&](const Values& states) -> Values {
      Values counters = counters_;
      counters.push_back(states[3]);
      const State next = Drawing(b_, given_, seed, depth_ + 1, counters).block(state_in(states));
      return {next[0], next[1], next[2], b_.map(Op::Add, {states[3], b_.integer(1, Element::I32)})};
    };
    return state_in(build_loop(b_, {start[0], start[1], start[2], b_.integer(0, Element::I32)},
                               {condition, body}));
  }

 private:
  static State state_in(const Values& values) { return {values[0], values[1], values[2]}; }
  int64_t pick(size_t count) { return static_cast<int64_t>(random_() % count); }
  Value side() { return b_.extent(given_.indices, 0); }
  Value one() { return b_.integer(1); }
  Values extents(int rank) { return Values(rank, side()); }

  void statement() {
    const auto rank = static_cast<int>(pick(3));
    switch (pick(depth_ < 3 ? 9 : 6)) {
      case 0:
      case 1: now_[rank] = mix(value(rank), pick(2) == 0 ? now_[rank] : value(rank)); break;
      case 2: now_[rank] = value(rank); break;
      case 3:
      case 4: update(1 + rank % 2); break;
      case 5: scatter(1 + rank % 2); break;
      case 6: now_ = loop(now_); break;
      default: branch();
    }
  }

  void branch() {
    const Value condition = b_.map(Op::Less, {index(), index()});
    const auto side_for = [&](Random::result_type seed) {
      return [=, this]() -> Values {
        const State own =
            seed % 3 == 0 ? now_ : Drawing(b_, given_, seed, depth_ + 1, counters_).block(now_);
        return {own.begin(), own.end()};
      };
    };
    const auto first = side_for(random_());
    now_ = state_in(b_.branch(condition, first, side_for(random_())));
  }

  Value index() {
    const Value counter = counters_[pick(counters_.size())];
    switch (pick(4)) {
      case 0: return look_up_elements(b_, given_.indices, {counter});
      case 1: return b_.map(Op::Subtract, {counter, b_.integer(1, Element::I32)});
      default: return counter;
    }
  }

  /// Of an element, a row or a column.
  std::pair<Values, Values> window(int rank, int window_rank) {
    Values starts;
    while (std::ssize(starts) < rank) starts.push_back(index());
    Values sizes(rank, one());
    if (window_rank == 1) sizes[pick(rank)] = side();
    return {starts, sizes};
  }

  Value part_of(Value whole, int rank) {
    const auto [starts, sizes] = window(b_.rank(whole), rank);
    return reshape_to(b_, dynamic_slice(b_, whole, starts, b_.vector(sizes)), extents(rank));
  }

  void update(int rank) {
    const auto own = static_cast<int>(pick(rank));
    const Value before = now_[rank];
    const Value part = value(own);
    const auto [starts, sizes] = window(rank, own);
    now_[rank] = dynamic_update_slice(b_, before, reshape_to(b_, part, sizes), starts);
    // The old value is still needed.
    if (pick(4) == 0) now_[0] = mix(now_[0], part_of(before, 0));
  }

  void scatter(int rank) {
    const Values parameters = {placeholder(b_, type_), placeholder(b_, type_)};
    const Body add = trace(b_, parameters, {b_.map(Op::Add, parameters)});
    const bool is_single = pick(2) == 0;
    const Value indices = is_single ? reshape_to(b_, index(), {one()}) : given_.indices;
    const GatherDimensions dimensions{
        axis_range(rank - 1, is_single ? 0 : 1), {0}, {0}, is_single ? 0 : 1};
    now_[rank] = scatter_slices(b_, add, {now_[rank]}, indices, {value(rank - (is_single ? 1 : 0))},
                                dimensions, {false, true})[0];
  }

  Value mix(Value a, Value c) {
    const Value factor = b_.number(is(type_, Integer) ? 3 : 0.75, a);
    return b_.map(pick(2) == 0 ? Op::Add : Op::Subtract, {b_.map(Op::Multiply, {a, factor}), c});
  }

  Value value(int rank) {
    if (--budget_ < 0) return now_[rank];
    switch (pick(12)) {
      case 0: return given_.arguments[rank];
      case 1: {
        const Value first = value(rank);
        return mix(first, value(rank));
      }
      case 2:
      case 3: return rank < 2 ? part_of(source(rank + 1 + pick(2 - rank)), rank) : moved(rank);
      case 4:
      case 5: return rank < 2 ? reduced(rank) : moved(rank);
      case 6: return rank > 0 ? expanded(rank) : reduced(rank);
      case 7: return rank > 0 ? masked(rank) : now_[rank];
      case 8:
      case 9: return rank > 0 ? moved(rank) : now_[rank];
      default: return now_[rank];
    }
  }
  Value source(int64_t rank) { return pick(3) == 0 ? given_.arguments[rank] : now_[rank]; }

  Value reduced(int rank) {
    const int from = rank + 1 + static_cast<int>(pick(2 - rank));
    const Op op = pick(3) == 0 && !is(type_, ComplexKind) ? Op::Maximum : Op::Add;
    const Value elements = value(from);
    return reduce(b_, op, elements, identity_of(b_, op, type_),
                  rank == 0 ? axis_range(from) : Axes{pick(2)});
  }

  Value expanded(int rank) {
    const auto from = static_cast<int>(pick(rank));
    const Value small = value(from);
    return b_.broadcast(small, b_.vector(extents(rank)), rank, from == 0 ? Axes{} : Axes{pick(2)},
                        {AxisRule::Either});
  }

  Value masked(int rank) {
    const Value positions = iota_along(b_, extents(rank), pick(rank), Element::I32);
    const Value mask = b_.map(Op::Less, {positions, index()});
    const Value kept = rank == 1 ? part_of(source(2), 1) : value(rank);
    return b_.map(Op::Select, {mask, kept, b_.number(0, kept)});
  }

  Value moved(int rank) {
    const Value x = value(rank);
    const int64_t axis = pick(rank);
    switch (pick(6)) {
      case 0: return b_.reverse(x, {axis});
      case 1:
        return b_.concatenate(
            {slice_axis(b_, x, axis, one(), side()), slice_axis(b_, x, axis, b_.integer(0), one())},
            axis);
      case 2: {
        Values sizes = extents(rank);
        sizes[0] = one();
        return gather_slices(b_, x, given_.indices, b_.vector(sizes),
                             {axis_range(rank - 1, 1), {0}, {0}, 1});
      }
      case 3: {
        if (is(type_, ComplexKind)) return x;
        const Values parameters = {placeholder(b_, type_), placeholder(b_, type_)};
        const Body add = trace(b_, parameters, {b_.map(Op::Add, parameters)});
        const auto run = pick(2) == 0 ? scan : scan_in_runs;
        return run(b_, add, {x}, {identity_of(b_, Op::Add, type_)}, axis)[0];
      }
      case 4: {
        if (rank == 1) return x;
        const Value flat =
            reshape_to(b_, transpose(b_, x, {1, 0}), {b_.map(Op::Multiply, extents(2))});
        return reshape_to(b_, b_.reverse(flat, {0}), extents(2));
      }
      default: return rank == 2 ? transpose(b_, x, {1, 0}) : x;
    }
  }

  Builder& b_;
  const Given& given_;
  Random random_;
  int depth_;
  Values counters_;
  Element type_;
  State now_{};
  int budget_ = 8;
};

RandomLoop::RandomLoop(Random& random) : b_(graph) {
  b_.locate({});
  const auto pick = [&](const auto& all) { return all[random() % all.size()]; };
  const Element type = pick(std::array{Element::I32, Element::F32, Element::F32, Element::F64,
                                       Element::U8, Element::C64});
  const int64_t side = pick(std::array{1, 2, 3, 4, 5, 8, 12, 16, 19, 33, 70, 100});
  const int64_t declared = random() % 2 == 0 ? side : dynamic_extent;
  const auto add = [&](const Tensor& tensor) {
    graph.signature.arguments.push_back({tensor.element(), Shape(tensor.shape().size(), declared)});
    arguments.push_back(tensor);
    return b_.argument(static_cast<int>(arguments.size()) - 1, graph.signature.arguments.back());
  };
  Drawing::Given given{};
  for (int rank = 2; rank >= 0; --rank)
    given.arguments[rank] =
        add((is(type, Integer) ? random_tensor : mild_tensor)(type, Shape(rank, side), random));
  std::vector<long double> indices(side);
  for (long double& index : indices)
    index = random() % 3 == 0
                ? pick(std::array<int64_t, 5>{-1, side, INT32_MAX, INT32_MIN, 1 << 29})
                : static_cast<int64_t>(random() % side);
  given.indices = add(tensor_of(Element::I32, {side}, indices));
  given.count = add(tensor_of(Element::I32, {},
                              {pick(std::array{0.0L, 1.0L, 2.0L, 3.0L, side < 33 ? 4.0L : 2.0L})}));
  for (const auto& [value, axis] :
       {std::pair{given.arguments[2], 0}, {given.arguments[2], 1}, {given.arguments[1], 0}})
    b_.require(b_.map(Op::Equal, {b_.extent(value, axis), b_.extent(given.indices, 0)}), "unequal");

  const State finals = Drawing(b_, given, random(), 0, {}).loop(given.arguments);
  for (int rank = 2; rank >= 0; --rank) {
    graph.results.push_back(finals[rank]);
    graph.signature.results.push_back({type, Shape(rank, dynamic_extent)});
  }
}

}  // namespace stride0
