#include "tests/gpu_modules.h"

#include <map>

#include "tests/module_text.h"

namespace stride0 {
namespace {

using module_text::with;

std::string sums(const char* axis) {
  return one_op(
      str("stablehlo.reduce(%a0 init: %a1) applies stablehlo.add across dimensions = [", axis, "]"),
      {"?x?xf32", "f32"}, "?xf32");
}

std::string product(int left, int right) {
  return one_op(
      str("stablehlo.dot_general %a0, %a1, contracting_dims = [", left, "] x [", right, "]"),
      {"?x?xf32", "?x?xf32"}, "?x?xf32");
}

std::string convolution(const char* layouts) {
  return one_op(str("stablehlo.convolution(%a0, %a1) dim_numbers = ", layouts,
                    ", window = {pad = [[1, 1], [1, 1]]} {batch_group_count = 1 : i64, "
                    "feature_group_count = 1 : i64}"),
                {"?x?x?x?xf32", "?x?x?x?xf32"}, "?x?x?x?xf32");
}

std::string scatter(const char* op) {
  return with(R"(func.func @main(%base: T<?xf32>, %at: T<?x1xi32>, %updates: T<?xf32>) -> T<?xf32> {
    %0 = "stablehlo.scatter"(%base, %at, %updates) <{scatter_dimension_numbers = #stablehlo.scatter<
        inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}> ({
    ^bb0(%p: T<f32>, %q: T<f32>):
      %n = stablehlo.OP %p, %q : T<f32>
      stablehlo.return %n : T<f32>
    }) : (T<?xf32>, T<?x1xi32>, T<?xf32>) -> T<?xf32>
    return %0 : T<?xf32>
  })",
              "OP", op);
}

std::string top(int count) {
  return with(R"(func.func @main(%x: T<?x?xf32>) -> (T<?xKxf32>, T<?xKxi32>) {
    %0:2 = chlo.top_k(%x, k = K) : T<?x?xf32> -> (T<?xKxf32>, T<?xKxi32>)
    return %0#0, %0#1 : T<?xKxf32>, T<?xKxi32>
  })",
              "K", str(count));
}

constexpr const char* dense_layer =
    R"(func.func @main(%x: T<?x?xf32>, %w: T<?x?xf32>, %b: T<?xf32>) -> T<?x?xf32> {
  %0 = stablehlo.dot_general %x, %w, contracting_dims = [1] x [0] : (T<?x?xf32>, T<?x?xf32>) -> T<?x?xf32>
  %1 = chlo.broadcast_add %0, %b : (T<?x?xf32>, T<?xf32>) -> T<?x?xf32>
  %2 = stablehlo.tanh %1 : T<?x?xf32>
  return %2 : T<?x?xf32>
})";

constexpr const char* sorted = R"(func.func @main(%x: T<?x?xf32>) -> T<?x?xf32> {
  %0 = "stablehlo.sort"(%x) <{dimension = 1 : i64, is_stable = true}> ({
  ^bb0(%p: T<f32>, %q: T<f32>):
    %less = stablehlo.compare LT, %p, %q, TOTALORDER : (T<f32>, T<f32>) -> T<i1>
    stablehlo.return %less : T<i1>
  }) : (T<?x?xf32>) -> T<?x?xf32>
  return %0 : T<?x?xf32>
})";

constexpr const char* lu =
    R"(func.func @main(%a: T<?x?x?xf32>) -> (T<?x?x?xf32>, T<?x?xi32>, T<?xi32>) {
  %0:3 = stablehlo.custom_call @lapack_sgetrf_ffi(%a) : (T<?x?x?xf32>) -> (T<?x?x?xf32>, T<?x?xi32>, T<?xi32>)
  return %0#0, %0#1, %0#2 : T<?x?x?xf32>, T<?x?xi32>, T<?xi32>
})";

constexpr const char* least_squares =
    R"(func.func @main(%a: T<?x?xf32>, %b: T<?x?xf32>) -> T<?x?xf32> {
  %gram = stablehlo.dot_general %a, %a, contracting_dims = [0] x [0] : (T<?x?xf32>, T<?x?xf32>) -> T<?x?xf32>
  %l = stablehlo.cholesky %gram, lower = true : T<?x?xf32>
  %0 = "stablehlo.triangular_solve"(%l, %b) <{left_side = true, lower = true, unit_diagonal = false,
      transpose_a = #stablehlo<transpose TRANSPOSE>}> : (T<?x?xf32>, T<?x?xf32>) -> T<?x?xf32>
  return %0 : T<?x?xf32>
})";

constexpr const char* blurred = R"(func.func @main(%x: T<150x170xf32>) -> T<148x168xf32> {
  %e = stablehlo.exponential %x : T<150x170xf32>
  %up = stablehlo.slice %e [0:148, 0:170] : (T<150x170xf32>) -> T<148x170xf32>
  %down = stablehlo.slice %e [2:150, 0:170] : (T<150x170xf32>) -> T<148x170xf32>
  %sum = stablehlo.add %up, %down : T<148x170xf32>
  %s = stablehlo.sine %sum : T<148x170xf32>
  %left = stablehlo.slice %s [0:148, 0:168] : (T<148x170xf32>) -> T<148x168xf32>
  %right = stablehlo.slice %s [0:148, 2:170] : (T<148x170xf32>) -> T<148x168xf32>
  %0 = stablehlo.subtract %left, %right : T<148x168xf32>
  return %0 : T<148x168xf32>
})";

/// It takes its state's sum from it, 100 times.
constexpr const char* centring = R"(func.func @main(%x: T<?xf32>) -> T<?xf32> {
  %zero = stablehlo.constant dense<0> : T<i32>
  %0:2 = stablehlo.while(%i = %zero, %a = %x) : T<i32>, T<?xf32> cond {
    %limit = stablehlo.constant dense<100> : T<i32>
    %more = stablehlo.compare LT, %i, %limit : (T<i32>, T<i32>) -> T<i1>
    stablehlo.return %more : T<i1>
  } do {
    %one = stablehlo.constant dense<1> : T<i32>
    %j = stablehlo.add %i, %one : T<i32>
    %none = stablehlo.constant dense<0.0> : T<f32>
    %sum = stablehlo.reduce(%a init: %none) applies stablehlo.add across dimensions = [0] : (T<?xf32>, T<f32>) -> T<f32>
    %less = chlo.broadcast_subtract %a, %sum : (T<?xf32>, T<f32>) -> T<?xf32>
    %next = stablehlo.sine %less : T<?xf32>
    stablehlo.return %j, %next : T<i32>, T<?xf32>
  }
  return %0#1 : T<?xf32>
})";

}  // namespace

std::string gpu_module(const std::string& name) {
  const std::vector<std::string> parts = split(name, ':');
  if (parts.size() > 1) return with(gpu_module(parts[0]), "f32", parts[1]);
  if (const std::vector<std::string> path = split(name, '/'); path.size() > 1)
    return workload_text(path[1], path[0]);
  const std::map<std::string, std::string> modules = {
      {"add", one_op("chlo.broadcast_add %a0, %a1", {"*xf32", "*xf32"}, "*xf32")},
      {"row_sums", sums("1")},
      {"column_sums", sums("0")},
      {"product", product(1, 0)},
      {"crossed_product", product(0, 1)},
      {"dense_layer", dense_layer},
      {"channels_last", convolution("[b, 0, 1, f]x[0, 1, i, o]->[b, 0, 1, f]")},
      {"channels_first", convolution("[b, f, 0, 1]x[o, i, 0, 1]->[b, f, 0, 1]")},
      {"scattered_sum", scatter("add")},
      {"scattered_minimum", scatter("minimum")},
      {"scattered_xor", scatter("xor")},
      {"sorted", sorted},
      {"top_5", top(5)},
      {"top_3000", top(3000)},
      {"lu", lu},
      {"least_squares", least_squares},
      {"blurred", blurred},
      {"centring", centring}};
  return with(modules.at(name), "T<", "tensor<");
}

}  // namespace stride0
