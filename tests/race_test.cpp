// The runtime under ThreadSanitizer. It cannot see into generated code, so kernels are interpreted.
#include <HalideRuntime.h>
#include <gtest/gtest.h>

#include <cstring>
#include <thread>

#include "autotune/problems/problem.h"
#include "graph/reference/reference.h"
#include "program/calls/tables.h"
#include "runtime/abi/fold_call.h"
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
void interpret_map(const Kernel& kernel, const Layout& layout, void** buffers) {
  const auto buffer = [&](size_t i) { return static_cast<const halide_buffer_t*>(buffers[i]); };
  const halide_buffer_t& output = *buffer(kernel.inputs.size());
  const Element type = kernel.results()[0];
  int64_t count = 1;
  for (int axis = 0; axis < layout.rank; ++axis) count *= output.dim[axis].extent;
  for (int64_t position = 0; position < count; ++position) {
    const auto address = [&](const halide_buffer_t& own, Element element) {
      int64_t offset = 0;
      for (int64_t axis = 0, rest = position; axis < layout.rank; rest /= output.dim[axis++].extent)
        offset += rest % output.dim[axis].extent * own.dim[axis].stride;
      if (layout.path == runtime::Blocks) offset = position;  // which are dense
      return reinterpret_cast<char*>(own.host) + offset * bytes_of(element);
    };
    std::vector<Bits> inputs(kernel.inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i)
      inputs[i] = load(kernel.inputs[i], address(*buffer(i), kernel.inputs[i]));
    const std::vector<Bits> outputs = outputs_of(kernel.map(), inputs);
    char* place = address(output, type);
    if (!kernel.scatters()) {
      store(type, place, outputs[0]);
    } else if (outputs[2].real != 0) {
      place += static_cast<int64_t>(outputs[1].real) * bytes_of(type);
      store(type, place, outputs_of(kernel.lead().body, {load(type, place), outputs[0]})[0]);
    }
  }
}

/// It has one accumulator, an integer, so any order will do.
void interpret_fold(const Kernel& kernel, const runtime::FoldCall& call) {
  const Element type = kernel.results()[0];
  for (int64_t result = 0; result < call.count * call.columns; ++result) {
    const int64_t column = result % call.columns;
    const auto address = [&](size_t operand, int64_t step) {
      const runtime::FoldCall::Operand& own = call.operands[operand];
      return own.address + result / call.columns * own.outer_stride + column * own.column_stride +
             step * own.step;
    };
    Bits sum = call.position == 0 ? Bits{} : load(type, call.state + column * bytes_of(type));
    for (int64_t step = 0; step < call.length; ++step) {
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
  static int interpret(void** call) {
    const Kernel& kernel = current->program_.kernels[Number];
    kernel.folds() ? interpret_fold(kernel, *reinterpret_cast<runtime::FoldCall*>(call))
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
