// The runtime under ThreadSanitizer. It cannot see into generated code, so kernels are interpreted.
#include <gtest/gtest.h>

#include <cstring>
#include <thread>

#include "autotune/problems/problem.h"
#include "graph/reference/reference.h"
#include "program/calls/tables.h"
#include "runtime/abi/kernel_call.h"
#include "tests/support.h"

namespace stride0 {
namespace {

Bits load(Element type, const char* address) {
  Bits bits;
  std::memcpy(&bits.real, address, bytes_of(type));
  return bits;
}
void store(Element type, char* address, Bits bits) {
  std::memcpy(address, &bits.real, bytes_of(type));
}

std::vector<Bits> outputs_of(const ScalarFunction& kernel, std::vector<Bits> inputs) {
  thread_local std::vector<Bits> scalars;
  inputs.resize(std::max(inputs.size(), kernel.outputs.size()));
  evaluate_step(kernel, inputs, scalars);
  inputs.resize(kernel.outputs.size());
  return inputs;
}

/// It has one output, which it may scatter.
void interpret_map(const Kernel& kernel, const Layout& layout, const runtime::KernelCall& call) {
  const Element type = kernel.results()[0];
  int64_t count = 1;
  for (int axis = 0; axis < layout.rank; ++axis) count *= call.extents[axis];
  for (int64_t position = 0; position < count; ++position) {
    const auto address = [&](size_t operand, Element element) {
      const runtime::KernelCall::Operand& own = call.operands[operand];
      if (layout.path == runtime::Blocks) return own.address + position * bytes_of(element);
      char* place = own.address;
      for (int64_t axis = 0, rest = position; axis < layout.rank; rest /= call.extents[axis++])
        place += rest % call.extents[axis] * own.strides[axis];
      return place;
    };
    std::vector<Bits> inputs(kernel.inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i)
      inputs[i] = load(kernel.inputs[i], address(i, kernel.inputs[i]));
    const std::vector<Bits> outputs = outputs_of(kernel.map(), inputs);
    char* place = address(kernel.inputs.size(), type);
    if (!kernel.scatters()) {
      store(type, place, outputs[0]);
    } else if (outputs[2].real != 0) {
      place += static_cast<int64_t>(outputs[1].real) * bytes_of(type);
      store(type, place, outputs_of(kernel.lead().body, {load(type, place), outputs[0]})[0]);
    }
  }
}

/// It has one accumulator, an integer, so any order will do.
void interpret_reduction(const Kernel& kernel, const runtime::KernelCall& call) {
  const Element type = kernel.results()[0];
  using enum runtime::ReductionAxis;
  for (int64_t result = 0; result < call.extents[Outer] * call.extents[Columns]; ++result) {
    const int64_t column = result % call.extents[Columns];
    const auto address = [&](size_t operand, int64_t step) {
      const runtime::KernelCall::Operand& own = call.operands[operand];
      return own.address + result / call.extents[Columns] * own.strides[Outer] +
             column * own.strides[Columns] + step * own.strides[Reduced];
    };
    Bits sum = call.position == 0 ? Bits{} : load(type, call.state + column * bytes_of(type));
    for (int64_t step = 0; step < call.extents[Reduced]; ++step) {
      std::vector<Bits> inputs(kernel.inputs.size());
      for (size_t i = 0; i < inputs.size(); ++i)
        inputs[i] = load(kernel.inputs[i], address(i, step));
      const std::vector<Bits> outputs = outputs_of(kernel.map(), inputs);
      if (call.position + step == 0) sum = outputs[1];
      sum = outputs_of(kernel.lead().body, {sum, outputs[0]})[0];
      if (kernel.lead().scans()) store(type, address(kernel.inputs.size(), step), sum);
    }
    if (call.finishes == 0) {
      store(type, call.state + column * bytes_of(type), sum);
    } else if (!kernel.lead().scans()) {
      store(type, address(kernel.inputs.size(), 0), sum);
    }
  }
}

/// A function of i32 tensors with only its general variants, which share even the least work.
class Interpreted {
 public:
  explicit Interpreted(const std::string& text)
      : graph_(import_text(text)), program_(lower(graph_)), tables_(program_) {
    current = this;
    const auto codes = []<size_t... Number>(std::index_sequence<Number...>) {
      return std::array<KernelCode, sizeof...(Number)>{interpret<Number>...};
    }(std::make_index_sequence<16>());
    for (const Kernel& kernel : program_.kernels)
      variants_.push_back(Variant::general(kernel, Target::parse("host")));
    for (const Variant& variant : variants_) {
      entries_.push_back(variant.entry());
      entries_.back().code = codes.at(entries_.size() - 1);
      entries_.back().launch.threads = runtime::On;
      entries_.back().launch.threads_from_ns = 1;
    }
    for (size_t kernel = 0; kernel < entries_.size(); ++kernel)
      tables_.set_variants(kernel, {&entries_[kernel], 1});
  }

  [[nodiscard]] const stride0_function& function() const { return tables_.function(); }

  /// Checks the result, and says whether the call was shared out.
  [[nodiscard]] bool call(const std::string& shapes, int threads, bool on_new_threads) const {
    Random random(threads);
    std::vector<Tensor> tensors;
    for (const ArgumentShape& argument : parse_shapes(shapes))
      tensors.push_back(mild_tensor(Element::I32, argument.shape, random));
    const Tensor expected = Reference(graph_, tensors).result(0);
    tensors.emplace_back(Element::I32, expected.shape());
    bool was_shared = false;
    const stride0_options options{sizeof options, threads,
                                  on_new_threads ? run_on_new_threads : nullptr, &was_shared};
    EXPECT_EQ(stride0_call(&function(), &options, TensorList(tensors).data()), 0)
        << stride0_last_error();
    EXPECT_EQ(difference(tensors.back(), expected), "") << shapes << " on " << threads;
    return was_shared;
  }

 private:
  template <size_t Number>
  static int interpret(void* given, void* /*transfers*/) {
    const auto& call = *static_cast<runtime::KernelCall*>(given);
    const Kernel& kernel = current->program_.kernels[Number];
    kernel.reduces() ? interpret_reduction(kernel, call)
                     : interpret_map(kernel, current->variants_[Number].layout, call);
    return 0;
  }

  /// Nothing orders these tasks, as a pool's threads would by taking several.
  static void run_on_new_threads(void* was_shared, int64_t count, void (*task)(void*, int64_t),
                                 void* closure) {
    *static_cast<bool*>(was_shared) = true;
    std::vector<std::jthread> threads(count);
    for (int64_t i = 0; i < count; ++i) threads[i] = std::jthread(task, closure, i);
  }

  static inline const Interpreted* current = nullptr;
  Graph graph_;
  Program program_;
  Tables tables_;
  std::vector<Variant> variants_;
  std::vector<stride0_variant> entries_;
};

/// Each element less the sum along an axis, which takes a region and scratch memory.
std::string centring(int axis) {
  return str(R"(func.func @main(%x: tensor<?x?xi32>, %start: tensor<i32>) -> tensor<?x?xi32> {
    %s = stablehlo.reduce(%x init: %start) applies stablehlo.add across dimensions = [)",
             axis, R"(] : (tensor<?x?xi32>, tensor<i32>) -> tensor<?xi32>
    %y = chlo.broadcast_subtract %x, %s {broadcast_dimensions = array<i64: )",
             1 - axis, R"(>} : (tensor<?x?xi32>, tensor<?xi32>) -> tensor<?x?xi32>
    return %y : tensor<?x?xi32> })");
}

void expect_no_race(const std::string& text, std::initializer_list<const char*> calls) {
  const Interpreted function(text);
  for (const char* const shapes : calls) {
    EXPECT_TRUE(function.call(shapes, 4, true)) << shapes << " ran on one thread";
    std::ignore = function.call(shapes, 3, false);
  }
}

TEST(Races, SumsOfRowsAndOfTheirSegments) {
  expect_no_race(centring(1), {"300x130,scalar", "1x50000,scalar"});
}

TEST(Races, SumsOfColumnsAndOfTheirParts) {
  expect_no_race(centring(0), {"20x2000,scalar", "9000x5,scalar"});
}

TEST(Races, RowsThatSlide) {
  const auto stencil = [](const char* from, const char* to, int rows) {
    const std::string whole = str("tensor<", rows, "x64xi32>");
    const std::string part = str("tensor<", rows - 2, "x64xi32>");
    std::string text;
    for (const int shift : {0, 1, 2})
      text += str(to, shift, " = stablehlo.slice ", from, " [", shift, ":", rows - 2 + shift,
                  ", 0:64] : (", whole, ") -> ", part, "\n");
    return str(text, to, "d = stablehlo.divide ", to, "0, ", to, "1 : ", part, "\n", to,
               " = stablehlo.add ", to, "d, ", to, "2 : ", part, "\n");
  };
  expect_no_race(
      str("func.func @main(%x: tensor<900x64xi32>) -> tensor<896x64xi32> {\n",
          stencil("%x", "%a", 900), stencil("%a", "%b", 898), "return %b : tensor<896x64xi32> }"),
      {"900x64"});
  // With borders, which one thread has and the others lack.
  expect_no_race(str("func.func @main(%x: tensor<900x64xi32>) -> (tensor<898x64xi32>) {\n",
                     stencil("%x", "%a", 900), R"(%0 = stablehlo.constant dense<0> : tensor<i32>
                     %1 = stablehlo.constant dense<1> : tensor<i32>
                     %u = stablehlo.dynamic_update_slice %x, %a, %1, %0
                       : (tensor<900x64xi32>, tensor<898x64xi32>, tensor<i32>, tensor<i32>) -> tensor<900x64xi32>
                     )",
                     stencil("%u", "%b", 900), "return %b : tensor<898x64xi32> }"),
                 {"900x64"});
}

TEST(Races, ScattersWhoseUpdatesCollide) {
  const std::string scatter = R"("stablehlo.scatter"(%a0, %a1, %a2) ({
    ^bb0(%p: tensor<i32>, %q: tensor<i32>):
      %n = stablehlo.add %p, %q : tensor<i32>
      stablehlo.return %n : tensor<i32>
    }) {scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1],
        inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>})";
  expect_no_race(one_op(scatter, {"?x?xi32", "?xi32", "?x?xi32"}, "?x?xi32"),
                 {"8x1024,60,60x1024"});
}

TEST(Races, SixteenCallersShareThePoolThePlansAndTheirErrors) {
  const Interpreted function(centring(1));
  const auto call_many_times = [&](int self) {
    for (int turn = 0; turn < 30; ++turn) {
      std::ignore = function.call(str(8 + turn % 7, "x40,scalar"), 2 + turn % 3, false);
      const Tensor x(Element::I32, {2, 3});
      const TensorList tensors({x, Tensor(Element::I32, {}), Tensor(Element::I32, {2, 4 + self})});
      ASSERT_EQ(stride0_call(&function.function(), nullptr, tensors.data()), 1);
      ASSERT_THAT(stride0_last_error(), HasSubstr(str("but has [2, ", 4 + self, "]")));
    }
  };
  std::vector<std::jthread> threads(16);
  for (int i = 0; i < 16; ++i) threads[i] = std::jthread(call_many_times, i);
}

}  // namespace
}  // namespace stride0
