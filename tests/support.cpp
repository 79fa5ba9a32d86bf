#include "tests/support.h"

#include <sys/mman.h>

#include <cmath>
#include <cstring>

#include "graph/reference/reference.h"
#include "importer/module.h"
#include "runtime/integers.h"

namespace stride0 {
namespace {

constexpr int64_t page = 1 << 16;

std::uint64_t random_part(Element type, Random& random) {
  const int bits = bits_of(type);
  const std::uint64_t sign = 1ULL << (bits - 1);
  switch (random() % 4) {
    case 0: return encode_integer(type, random());
    case 1: {
      if (is(type, Logical))
        return encode_integer(
            type, std::array<std::uint64_t, 8>{0, 1, 2, ~0ULL, sign, sign - 1, std::uint64_t(bits),
                                               bits - 1ULL}[random() % 8]);
      const long double special[] = {0,   1,   0.5,    2,      2.5,     3,        127,
                                     128, 256, 0x1p31, 0x1p63, 0x1p-24, INFINITY, NAN};
      const std::uint64_t size = random() % 8 == 0
                                     ? random() % 4
                                     : encode_float(type, special[random() % std::size(special)]);
      return random() % 2 == 0 ? size : size | sign;
    }
    default:
      return is(type, Logical) ? encode_integer(type, random() % 41 - 20)
                               : encode_float(type, std::normal_distribution<double>(0, 2)(random));
  }
}

}  // namespace

int seed_count(int usual) {
  const char* const given = std::getenv("STRIDE0_SEEDS");
  return given != nullptr ? std::stoi(given) : usual;
}

std::ranges::iota_view<int, int> seeds_of_group(int group, int usual) {
  const int seeds = seed_count(usual);
  return std::views::iota(group * seeds / seed_groups, (group + 1) * seeds / seed_groups);
}

Graph import_text(const std::string& text, const std::string& function) {
  return Module(text, "test.mlir").import(function);
}

std::string workload_text(const std::string& name, const std::string& suite) {
  return read_file(str(STRIDE0_SOURCE "/bench/", suite, "/", name, ".mlir"), 1 << 20);
}

std::unique_ptr<Executable> compile_text(const std::string& text, BuildOptions options) {
  if (options.targets.empty()) options.targets = {Target::parse("host")};
  return std::make_unique<Executable>(
      plan_build(lower_as_tuned(import_text(text), options), options));
}

std::string one_op(const std::string& op, const std::vector<std::string>& operand_types,
                   const std::string& result_type) {
  int next = 0;
  const auto tensor = [](const std::string& type) { return str("tensor<", type, ">"); };
  return str("func.func @main(",
             join(operand_types, ", ",
                  [&](const std::string& type) { return str("%a", next++, ": ", tensor(type)); }),
             ") -> ", tensor(result_type), " {\n  %r = ", op, " : (",
             join(operand_types, ", ", tensor), ") -> ", tensor(result_type),
             "\n  return %r : ", tensor(result_type), "\n}\n");
}

std::string refusal(const std::function<void()>& action) {
  try {
    action();
  } catch (const InputError& error) {
    return error.what();
  } catch (const UsageError& error) {
    return error.what();
  }
  return "accepted";
}

Tensor tensor_of(Element element, const Shape& shape, const std::vector<long double>& values) {
  Tensor tensor(element, shape);
  for (int64_t i = 0; i < tensor.count(); ++i) {
    const long double value = values.at(i);
    // Through 128 bits, which hold the values of both i64 and ui64.
    tensor.set(i, {is(element, Logical)
                       ? encode_integer(element, static_cast<int64_t>(static_cast<__int128>(value)))
                       : encode_float(element, value)});
  }
  return tensor;
}

Tensor random_tensor(Element element, const Shape& shape, Random& random) {
  Tensor tensor(element, shape);
  for (int64_t i = 0; i < tensor.count(); ++i)
    tensor.set(i, {random_part(part_of(element), random), random_part(part_of(element), random)});
  return tensor;
}

Tensor mild_tensor(Element element, const Shape& shape, Random& random) {
  Tensor tensor(element, shape);
  const Element type = part_of(element);
  const auto part = [&] {
    return is(type, Logical) ? encode_integer(type, random() % 41 - 20)
                             : encode_float(type, std::normal_distribution<double>(0, 1)(random));
  };
  for (int64_t i = 0; i < tensor.count(); ++i) tensor.set(i, {part(), part()});
  return tensor;
}

std::vector<double> values_of(const Tensor& tensor) {
  std::vector<double> values(tensor.count());
  for (int64_t i = 0; i < tensor.count(); ++i) {
    const std::uint64_t bits = tensor.at(i).real;
    values[i] = is(tensor.element(), Logical)
                    ? static_cast<double>(decode_integer(tensor.element(), bits))
                    : static_cast<double>(decode_float(tensor.element(), bits));
  }
  return values;
}

std::string difference(const Tensor& got, const Tensor& expected, bool approximately) {
  if (got.shape() != expected.shape())
    return str("the shape is ", to_string(got.shape()), ", not ", to_string(expected.shape()));
  std::optional<double> scale;
  if (approximately) {
    std::vector<Bits> values(expected.count());
    for (int64_t i = 0; i < expected.count(); ++i) values[i] = expected.at(i);
    scale = usual_size(expected.element(), values);
  }
  for (int64_t i = 0; i < got.count(); ++i)
    if (!agree(got.element(), got.at(i), expected.at(i), scale))
      return str("element ", i, " is ", describe(got.element(), got.at(i)), ", not ",
                 describe(got.element(), expected.at(i)));
  return "";
}

GuardedMemory::GuardedMemory(size_t bytes, bool at_end)
    : size_(runtime::round_up(static_cast<int64_t>(bytes), page) + 2 * page),
      mapping_(
          static_cast<char*>(mmap(nullptr, size_, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))),
      data_(at_end ? mapping_ + size_ - page - bytes : mapping_ + page) {
  mprotect(mapping_ + page, size_ - 2 * page, PROT_READ | PROT_WRITE);
}

GuardedMemory::~GuardedMemory() { munmap(mapping_, size_); }

StridedTensor::StridedTensor(const Tensor& contents, Shape strides, bool at_end)
    : element_(contents.element()), shape_(contents.shape()), strides_(std::move(strides)) {
  tensor_ = *TensorList({contents}).data()[0];
  tensor_.shape = shape_.data();
  const int bytes = bytes_of(element_);
  int64_t low = 0;
  int64_t high = contents.count();
  if (!strides_.empty() && contents.count() > 0) {
    tensor_.strides = strides_.data();
    high = 1;
    for (size_t axis = 0; axis < shape_.size(); ++axis)
      (strides_[axis] < 0 ? low : high) += strides_[axis] * (shape_[axis] - 1);
  }
  memory_ = std::make_unique<GuardedMemory>((high - low) * bytes, at_end);
  tensor_.data = memory_->data();
  tensor_.byte_offset = -low * bytes;
  for (int64_t i = 0; i < contents.count(); ++i)
    std::memcpy(address(i), &contents.bytes()[i * bytes], bytes);
}

char* StridedTensor::address(int64_t index) const {
  int64_t offset = strides_.empty() ? index : 0;
  for (size_t axis = strides_.size(); axis-- > 0; index /= shape_[axis])
    offset += index % shape_[axis] * strides_[axis];
  return runtime::first_element(tensor_) + offset * bytes_of(element_);
}

Tensor StridedTensor::read() const {
  Tensor tensor(element_, shape_);
  for (int64_t i = 0; i < tensor.count(); ++i)
    std::memcpy(&tensor.bytes()[i * bytes_of(element_)], address(i), bytes_of(element_));
  return tensor;
}

std::string check_call(Executable& executable, const Graph& graph,
                       const std::vector<Tensor>& arguments, bool at_end,
                       const std::function<Shape(const Shape&)>& layout,
                       std::vector<const Variant*>* used) {
  Reference reference(graph, arguments);
  std::vector<Tensor> contents = arguments;
  for (const Shape& shape : result_shapes(executable.function(), TensorList(arguments)))
    std::ranges::fill(
        contents
            .emplace_back(graph.signature.results[contents.size() - arguments.size()].element,
                          shape)
            .bytes(),
        '\x5A');
  std::vector<std::unique_ptr<StridedTensor>> tensors;
  std::vector<const DLTensor*> pointers;
  pointers.reserve(contents.size());
  for (const Tensor& tensor : contents)
    pointers.push_back(&tensors
                            .emplace_back(std::make_unique<StridedTensor>(
                                tensor, layout ? layout(tensor.shape()) : Shape{}, at_end))
                            ->dl());
  const std::vector<const Variant*> variants = executable.call(pointers.data());
  if (used != nullptr) *used = variants;
  for (int i = 0; i < std::ssize(graph.results); ++i)
    if (const std::string found = difference(tensors[arguments.size() + i]->read(),
                                             reference.result(i), !is_exact(graph));
        !found.empty())
      return str("result ", i, ": ", found, ", with ",
                 join(variants, "; ", [](const Variant* variant) { return variant->code_key(); }));
  return "";
}

std::string check_call_in_place(Executable& executable, const Graph& graph,
                                const std::vector<Tensor>& arguments,
                                const std::vector<int>& targets) {
  Reference reference(graph, arguments);
  std::vector<Tensor> all;
  for (const Tensor& argument : arguments)
    std::ranges::copy(argument.bytes(),
                      all.emplace_back(argument.element(), argument.shape()).bytes().begin());
  for (int i = 0; i < std::ssize(targets); ++i)
    all.push_back(targets[i] >= 0 ? all[targets[i]]
                                  : Tensor(graph.signature.results[i].element,
                                           reference.shape(graph.results[i])));
  const TensorList tensors(all);
  executable.call(tensors.data());
  for (int i = 0; i < std::ssize(targets); ++i)
    if (const std::string found =
            difference(all[arguments.size() + i], reference.result(i), !is_exact(graph));
        !found.empty())
      return str("result ", i, ": ", found);
  return "";
}

}  // namespace stride0
