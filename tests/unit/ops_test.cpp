// Every row of the op table, in every type that it accepts, against the reference evaluator.
#include "graph/reference/reference.h"
#include "tests/support.h"
#include "tests/ulp.h"

namespace stride0 {
namespace {

std::vector<Element> elements_of(int kinds) {
  std::vector<Element> elements;
  for (size_t i = 0; i < element_table.size(); ++i)
    if (is(static_cast<Element>(i), kinds)) elements.push_back(static_cast<Element>(i));
  return elements;
}

/// A family of functions, of which the first operand picks one.
bool takes_an_order(Op op) { return op == Op::Zeta || op == Op::Polygamma; }

std::string vector_of(Element element) { return str("?x", name_of(element)); }

std::string module_for(const OpInfo& row, Element type) {
  std::vector<std::string> operands(row.arity, vector_of(type));
  if (row.op == Op::Select) operands[0] = "?xi1";
  Element result = row.yields == Yields::Bool ? Element::I1 : type;
  if (row.yields == Yields::Part) result = part_of(type);
  if (row.yields == Yields::Pair) result = type == Element::F32 ? Element::C64 : Element::C128;
  const std::string list = std::string("%a0, %a1, %a2").substr(0, 5 * row.arity - 2);
  return one_op(str("stablehlo.", row.name, row.name.starts_with("compare") ? ", " : " ", list),
                operands, vector_of(result));
}

/// Functions with zeros or poles that cancel, and complex ones, are held to an absolute error.
bool is_close(Op op, Element type, Element result, Bits got, Bits expected) {
  if (is_exact(op, type)) return agree(result, got, expected);
  if (is(type, Floating) && op < Op::ErfInv)
    return ulp_error(result, decode_float(result, got.real), decode_float(result, expected.real)) <=
           3;
  return agree(result, got, expected, 1.0);
}

bool needs_the_cpu(Op op, Element type) {
  return is(type, ComplexKind) && op != Op::Exp && (!info(op).exact || op == Op::Sqrt);
}

class EachOp : public ::testing::TestWithParam<OpInfo> {};

TEST_P(EachOp, MatchesTheReference) {
  const OpInfo& row = GetParam();
  Random random(static_cast<int>(row.op));
  for (const Element type : elements_of(row.kinds)) {
    if (row.yields == Yields::Pair && bits_of(type) < 32) continue;
    const std::string text = module_for(row, type);
    const Graph graph = import_text(text);
    // Their infinities and NaNs are a matter of convention.
    const bool tame = !is_exact(row.op, type) && (is(type, ComplexKind) || takes_an_order(row.op));
    std::vector<Tensor> arguments;
    for (const TensorType& argument : graph.signature.arguments) {
      const Tensor& tensor = arguments.emplace_back(random_tensor(argument.element, {701}, random));
      const auto part = [&] {
        return encode_float(part_of(type), std::uniform_real_distribution<double>(-3, 3)(random));
      };
      for (int64_t i = 0; i < tensor.count() && tame; ++i)
        tensor.set(i,
                   {takes_an_order(row.op) && arguments.size() == 1
                        ? encode_float(type, i % 5)
                        : (takes_an_order(row.op) ? encode_float(type, 0.25L + i / 64.0L) : part()),
                    part()});
    }
    const Tensor expected = Reference(graph, arguments).result(0);
    for (const std::string target : {"host", "cuda"}) {
      const auto executable = compile_text(text, {{Target::parse(target)}});
      if (target == "cuda" && needs_the_cpu(row.op, type)) {
        EXPECT_THAT(
            refusal([&] { executable->run(arguments); }),
            HasSubstr(str("'", row.name, "' of complex numbers is supported only on the CPU")));
        continue;
      }
      const Tensor got = executable->run(arguments)[0];
      for (int64_t i = 0; i < got.count(); ++i) {
        if (is_close(row.op, type, got.element(), got.at(i), expected.at(i))) continue;
        ADD_FAILURE() << row.name << " of " << name_of(type) << " "
                      << join(arguments, ", ",
                              [&](const Tensor& t) { return describe(t.element(), t.at(i)); })
                      << " is " << describe(got.element(), got.at(i)) << ", not "
                      << describe(got.element(), expected.at(i)) << " on " << target;
        break;
      }
    }
  }
}

/// What is the same all along a row is optimised apart from the rest, which must not lose a NaN.
void expect_agreement_when_an_operand_expands(const OpInfo& row) {
  const std::string type = "tensor<90x70xf32>";
  const std::string op = str("stablehlo.", row.name);
  const std::string body =
      row.arity == 2
          ? str("%0 = ", op, " %wide, %x : ", type, "\n%1 = ", op, " %x, %wide : ", type)
          : str("%y = ", op, " %wide : ", type, "\n%0 = stablehlo.maximum %y, %x : ", type,
                "\n%1 = stablehlo.minimum %x, %y : ", type);
  const std::string text =
      str("func.func @main(%column: tensor<90xf32>, %x: ", type, ") -> (", type, ", ", type,
          ") {\n%wide = stablehlo.broadcast_in_dim %column, dims = [0] : (tensor<90xf32>) -> ",
          type, "\n", body, "\nreturn %0, %1 : ", type, ", ", type, "\n}");
  Random random(1);
  const std::vector<Tensor> arguments = {random_tensor(Element::F32, {90}, random),
                                         random_tensor(Element::F32, {90, 70}, random)};
  arguments[0].set(0, {encode_float(Element::F32, NAN)});
  arguments[0].set(1, {encode_float(Element::F32, INFINITY)});
  const Graph graph = import_text(text);
  const std::vector<Tensor> results = compile_text(text)->run(arguments);
  for (const int result : {0, 1})
    EXPECT_EQ(difference(results[result], Reference(graph, arguments).result(result), !row.exact),
              "")
        << row.name;
}

TEST(Ops, MatchTheReferenceWhenAnOperandExpands) {
  for (const OpInfo& row : op_table)
    if (is(Element::F32, row.kinds) && row.yields == Yields::Same && row.arity < 3 &&
        !takes_an_order(row.op))
      expect_agreement_when_an_operand_expands(row);
}

/// `op` gives %y from %x and %w. Code that assumes a finite value would fold what follows it.
void expect_specials_to_reach_later_ops(const std::string& op, Element from, Element to) {
  const std::string in = str("tensor<", vector_of(from), ">");
  const std::string out = str("tensor<", vector_of(to), ">");
  const std::string results = str("tensor<?xi1>, tensor<?xi1>, ", out, ", tensor<?xi1>");
  const std::string test = str(") -> tensor<?xi1>\n");
  // The tanh keeps the kernel from being strict as a whole.
  const std::string text = str(
      "func.func @main(%x: ", in, ", %w: ", in, ") -> (", results, ") {\n%y = stablehlo.", op,
      " : (", in, op.ends_with("%w") ? ", " + in : "", ") -> ", out,
      "\n%0 = stablehlo.is_finite %y : (", out, test, "%1 = stablehlo.compare NE, %y, %y : (", out,
      ", ", out, test, "%2 = stablehlo.subtract %y, %y : ", out, "\n%t = stablehlo.tanh %x : ", in,
      "\n%3 = stablehlo.is_finite %t : (", in, test, "return %0, %1, %2, %3 : ", results, "\n}");
  const std::vector<long double> values = {INFINITY, -INFINITY, NAN,  0,     -0.0, 1,
                                           -1,       2,         1e30, -3e38, 1e300};
  std::vector<long double> x;
  std::vector<long double> w;
  for (const long double value : values) {
    x.insert(x.end(), values.size(), value);
    w.insert(w.end(), values.begin(), values.end());
  }
  EXPECT_EQ(
      check_call(*compile_text(text), import_text(text),
                 {tensor_of(from, {std::ssize(x)}, x), tensor_of(from, {std::ssize(w)}, w)}, true),
      "")
      << op << " of " << name_of(from);
}

TEST(Ops, InfinitiesAndNaNsReachLaterOps) {
  for (const Element from : elements_of(Floating))
    for (const Element to : elements_of(Floating))
      if (from != to) expect_specials_to_reach_later_ops("convert %x", from, to);
  for (const OpInfo& row : op_table)
    if ((!row.exact && !takes_an_order(row.op)) || row.op == Op::Sqrt || row.op == Op::Remainder)
      expect_specials_to_reach_later_ops(str(row.name, row.arity == 1 ? " %x" : " %x, %w"),
                                         Element::F32, Element::F32);
}

std::vector<OpInfo> plain_ops() {
  std::vector<OpInfo> rows;
  std::ranges::copy_if(op_table, std::back_inserter(rows),
                       [](const OpInfo& row) { return row.yields != Yields::Given; });
  return rows;
}

INSTANTIATE_TEST_SUITE_P(Ops, EachOp, ::testing::ValuesIn(plain_ops()),
                         [](const auto& test) { return join(split(test.param.name, ' '), "_"); });

TEST(Ops, EveryConversionMatchesTheReference) {
  Random random(1);
  // Without F16C, f16 takes another path.
  for (const std::string& target :
       {std::string("host"), std::string("cuda"),
        std::string(Target::parse("host").arm ? "arm-64-linux" : "x86-64-linux")}) {
    for (const Element from :
         elements_of(target.ends_with("linux") ? int{Floating} : int{AnyKind})) {
      const std::vector<Element> targets = elements_of(AnyKind);
      const std::string types =
          join(targets, ", ", [](Element to) { return str("tensor<", vector_of(to), ">"); });
      std::string text =
          str("func.func @main(%a: tensor<", vector_of(from), ">) -> (", types, ") {\n");
      for (const Element to : targets)
        text += str("  %", static_cast<int>(to), " = stablehlo.convert %a : (tensor<",
                    vector_of(from), ">) -> tensor<", vector_of(to), ">\n");
      text += str("  return ",
                  join(targets, ", ", [](Element to) { return str("%", static_cast<int>(to)); }),
                  " : ", types, "\n}");
      EXPECT_EQ(check_call(*compile_text(text, {{Target::parse(target)}}), import_text(text),
                           {random_tensor(from, {2001}, random)}, true),
                "")
          << name_of(from) << " on " << target;
    }
  }
}

TEST(Ops, TheManualListsEachOpWithItsTypes) {
  const std::string manual = read_file(STRIDE0_SOURCE "/docs/ops.md", 1 << 20);
  for (const OpInfo& row : op_table) {
    const size_t at = manual.find(str("`", split(row.name, ' ')[0], "`"));
    ASSERT_NE(at, std::string::npos) << row.name;
    if (row.yields == Yields::Given) continue;
    std::string columns;
    for (const int kind : {int{Boolean}, int{Integer}, int{Floating}, int{ComplexKind}})
      columns += (row.kinds & kind) != 0 ? "| yes " : "| - ";
    EXPECT_THAT(manual.substr(at, manual.find('\n', at) - at), ::testing::EndsWith(columns + "|"))
        << row.name;
  }
}

}  // namespace
}  // namespace stride0
