// What the C++ tests share.
#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <random>

#include "generators/executable.h"
#include "support/error.h"

namespace stride0 {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Random = std::mt19937_64;

constexpr int seed_groups = 4;
/// $STRIDE0_SEEDS, if it is set.
int seed_count(int usual);
/// One group's share of them.
std::ranges::iota_view<int, int> seeds_of_group(int group, int usual = 160);

Graph import_text(const std::string& text, const std::string& function = "");
std::string workload_text(const std::string& name, const std::string& suite = "workloads");
std::unique_ptr<Executable> compile_text(const std::string& text, BuildOptions options = {});

/// `func.func @main` of one op whose operands are %a0, %a1, ...; `op` ends before its types.
std::string one_op(const std::string& op, const std::vector<std::string>& operand_types,
                   const std::string& result_type);

/// The message of the InputError or UsageError that `action` throws; "accepted" if there is none.
std::string refusal(const std::function<void()>& action);

/// Rounds each number to the type.
Tensor tensor_of(Element element, const Shape& shape, const std::vector<long double>& values);
/// With zeros, infinities, NaNs, subnormals and the ends of the range among the values.
Tensor random_tensor(Element element, const Shape& shape, Random& random);
/// Finite, and near 1 in size.
Tensor mild_tensor(Element element, const Shape& shape, Random& random);
std::vector<double> values_of(const Tensor& tensor);

/// Where they first differ; empty if nowhere.
std::string difference(const Tensor& got, const Tensor& expected, bool approximately = false);

/// Memory between two pages that cannot be touched.
class GuardedMemory {
 public:
  /// The bytes end at the upper page, or else start at the lower.
  GuardedMemory(size_t bytes, bool at_end);
  ~GuardedMemory();
  GuardedMemory(const GuardedMemory&) = delete;
  GuardedMemory& operator=(const GuardedMemory&) = delete;
  [[nodiscard]] char* data() const { return data_; }

 private:
  size_t size_;
  char* mapping_;
  char* data_;
};

/// A tensor's elements laid out with given strides, in guarded memory.
class StridedTensor {
 public:
  /// Empty strides mean row-major.
  StridedTensor(const Tensor& contents, Shape strides, bool at_end);
  [[nodiscard]] DLTensor& dl() { return tensor_; }
  [[nodiscard]] Tensor read() const;

 private:
  [[nodiscard]] char* address(int64_t index) const;
  Element element_;
  Shape shape_;
  Shape strides_;
  std::unique_ptr<GuardedMemory> memory_;
  DLTensor tensor_;
};

/// Runs on guarded tensors with the strides that `layout` gives for each parameter's shape, and
/// says how the results differ from the reference evaluator's.
std::string check_call(Executable& executable, const Graph& graph,
                       const std::vector<Tensor>& arguments, bool at_end,
                       const std::function<Shape(const Shape&)>& layout = nullptr,
                       std::vector<const Variant*>* used = nullptr);
/// The same on copies of the arguments, where each result overwrites the one that `targets` names
/// for it, or none for -1.
std::string check_call_in_place(Executable& executable, const Graph& graph,
                                const std::vector<Tensor>& arguments,
                                const std::vector<int>& targets);

}  // namespace stride0
