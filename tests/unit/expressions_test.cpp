// Random expressions over dense, expanding and constant operands that are full of special values.
// They look for optimisations that assume fast math. STRIDE0_SEEDS=N runs more of them.
#include "tests/support.h"

namespace stride0 {
namespace {

using enum Element;

class RandomExpression {
 public:
  explicit RandomExpression(Random& random) : random_(random) {
    shape_ = std::vector<Shape>{{14, 70}, {14, 24}, {70, 3}}[pick(3)];
    values_.push_back(leaf(any_element()));
    for (size_t steps = 2 + pick(8); steps > 0; --steps) values_.push_back(step());
    std::vector<Item> results = {values_.back(), values_[pick(values_.size())]};
    // An inexact op keeps the kernel from being strict as a whole.
    if (pick(2) == 0) results.push_back(emit("is_finite", {emit("tanh", {leaf(F32)}, F32)}, I1));
    const std::string types = join(results, ", ", [&](const Item& i) { return type_of(i); });
    text = str("func.func @main(", join(parameters_), ") -> (", types, ") {\n", body_, "  return ",
               join(results, ", ", [](const Item& i) { return i.name; }), " : ", types, "\n}\n");
  }

  std::string text;
  std::vector<Tensor> arguments;

 private:
  struct Item {
    std::string name;
    Element element;
  };

  size_t pick(size_t count) { return random_() % count; }
  Element any_element() {
    return pick(2) == 0 ? (pick(3) == 0 ? F64 : F32)
                        : static_cast<Element>(pick(element_table.size()));
  }
  [[nodiscard]] std::string type_of(const Item& item) const {
    return to_string(TensorType{item.element, shape_});
  }

  Tensor special_tensor(Element element, const Shape& shape) {
    const Tensor tensor = random_tensor(element, shape, random_);
    constexpr long double special[] = {NAN, INFINITY, -INFINITY, 0.0L, -0.0L, 1};
    for (int64_t i = 0; i < tensor.count() && is(element, Floating); ++i)
      if (pick(2) == 0) tensor.set(i, {encode_float(element, special[pick(std::size(special))])});
    return tensor;
  }

  Item leaf(Element element) {
    Item item{str("%", next_++), element};
    if (pick(4) == 0 && is(element, Floating | Integer)) {
      const std::uint64_t bits = special_tensor(element, {}).at(0).real;
      body_ += str(
          "  ", item.name, " = stablehlo.constant dense<0x", std::hex, bits, "> : ",
          type_of({"", is(element, Integer) ? integer_type(bits_of(element), Unsigned) : element}),
          "\n");
      return is(element, Integer)
                 ? emit("convert", {{item.name, integer_type(bits_of(element), Unsigned)}}, element)
                 : item;
    }
    const Shape own = {pick(4) == 0 ? 1 : shape_[0], pick(2) == 0 ? 1 : shape_[1]};
    const std::string type = to_string(TensorType{element, own});
    parameters_.push_back(str("%arg", arguments.size(), ": ", type));
    body_ += str("  ", item.name, " = stablehlo.broadcast_in_dim %arg", arguments.size(),
                 ", dims = [0, 1] : (", type, ") -> ", type_of(item), "\n");
    arguments.push_back(special_tensor(element, own));
    return item;
  }

  Item emit(const std::string& op, const std::vector<Item>& operands, Element element) {
    const Item item{str("%", next_++), element};
    body_ += str("  ", item.name, " = stablehlo.", op, op.starts_with("compare") ? ", " : " ",
                 join(operands, ", ", [](const Item& i) { return i.name; }), " : (",
                 join(operands, ", ", [&](const Item& i) { return type_of(i); }), ") -> ",
                 type_of(item), "\n");
    return item;
  }

  /// An earlier value or a new one.
  Item operand(Element element) {
    if (pick(2) == 0) return leaf(element);
    const Item earlier = values_[pick(values_.size())];
    return earlier.element == element ? earlier : emit("convert", {earlier}, element);
  }

  Item step() {
    const Item x = values_.back();
    if (pick(5) == 0) return emit("convert", {x}, any_element());
    if (x.element == I1 && pick(3) != 0) {
      const Element type = any_element();
      return emit("select", {x, operand(type), operand(type)}, type);
    }
    const OpInfo* row = nullptr;
    while (row == nullptr || (row->yields != Yields::Same && row->yields != Yields::Bool) ||
           row->arity > 2 || !is(x.element, row->kinds) || !is_exact(row->op, x.element))
      row = &op_table[pick(op_table.size())];
    std::vector<Item> operands = {x};
    if (row->arity == 2) operands.insert(operands.begin() + pick(2), operand(x.element));
    return emit(std::string(row->name), operands, row->yields == Yields::Bool ? I1 : x.element);
  }

  Random& random_;
  Shape shape_;
  std::vector<Item> values_;
  std::vector<std::string> parameters_;
  std::string body_;
  int next_ = 0;
};

class Expressions : public ::testing::TestWithParam<int> {};

TEST_P(Expressions, KernelsAgreeWithTheReference) {
  // Without FMA or F16C, other instructions are chosen.
  const std::string baseline = Target::parse("host").arm ? "host" : "x86-64-linux";
  for (const int seed : seeds_of_group(GetParam())) {
    Random random(seed);
    const RandomExpression module(random);
    const std::string target = seed % 4 == 3 ? baseline : "host";
    EXPECT_EQ(check_call(*compile_text(module.text, {{Target::parse(target)}}),
                         import_text(module.text), module.arguments, true),
              "")
        << "seed " << seed << ", --target " << target << "\n"
        << module.text;
  }
}

INSTANTIATE_TEST_SUITE_P(Seeds, Expressions, ::testing::Range(0, seed_groups));

}  // namespace
}  // namespace stride0
