#include "program/calls/calls.h"

#include <algorithm>
#include <atomic>
#include <numeric>

#include "runtime/plan/overlap.h"
#include "runtime/plan/region.h"
#include "support/error.h"

namespace stride0 {

Element element_of(const stride0_parameter& parameter) {
  const auto* const row = std::ranges::find_if(element_table, [&](const ElementInfo& element) {
    return element.dlpack_code == parameter.code && dlpack_bits(element.element) == parameter.bits;
  });
  return row->element;
}

int64_t next_serial() {
  static std::atomic<int64_t> last;
  return ++last;
}

TensorList::TensorList(const stride0_function& function, const CallShapes& shapes) {
  const auto results = std::ranges::count(shapes, true, &ArgumentShape::is_result);
  if (std::ssize(shapes) - results != function.arguments)
    refuse("@", function.name, " takes ", counted(function.arguments, "argument"),
           ", but the shapes '", to_string(shapes), "' give ", shapes.size() - results);
  if ((results != 0 && results != function.results) ||
      !std::ranges::is_sorted(shapes, {}, &ArgumentShape::is_result))
    refuse("the shapes '", to_string(shapes), "' must end with the ",
           counted(function.results, "result"), " of @", function.name, ", or have none");
  for (size_t i = 0; i < shapes.size(); ++i) {
    const Element element = element_of(function.parameters[i]);
    const auto& [shape, values, strides, is_result, real] = shapes[i];
    if (real && !is(element, Floating))
      refuse("argument ", i, " of @", function.name, " holds ", name_of(element),
             ", which cannot be ", *real);
    if (values && !is(element, Logical))
      refuse("argument ", i, " of @", function.name, " holds ", name_of(element),
             ", so it takes a shape, or one value with a point, such as =2.0");
    if (!values && function.parameters[i].gives_extents != 0)
      refuse("argument ", i, " of @", function.name,
             " gives extents, so it takes values, such as =4096 or =[7,2], not a shape");
    if (!values) {
      add(element, shape, nullptr, kDLCPU, strides);
      continue;
    }
    for (const int64_t value : *values)
      if (decode_integer(element, encode_integer(element, value)) != value)
        refuse("argument ", i, " holds ", name_of(element), ", which cannot be ", value);
    add(Tensor::of_integers(element, shape, *values));
  }
}

TensorList::TensorList(const std::vector<Tensor>& tensors) {
  for (const Tensor& tensor : tensors) add(tensor);
}

void TensorList::add(const Tensor& tensor) {
  add(tensor.element(), tensor.shape(), tensor.bytes().data());
  entries_.back()->owner = tensor;
}

void TensorList::add(Element element, const Shape& shape, void* data, DLDeviceType device,
                     const Shape& strides, std::uint64_t byte_offset) {
  Entry& entry = *entries_.emplace_back(std::make_unique<Entry>());
  entry.shape = shape;
  const DLDataType type{static_cast<std::uint8_t>(info(element).dlpack_code),
                        static_cast<std::uint8_t>(dlpack_bits(element)), 1};
  entry.tensor = {data,    {device, 0}, static_cast<int>(shape.size()), type, entry.shape.data(),
                  nullptr, byte_offset};
  entry.strides = strides;
  if (!strides.empty()) entry.tensor.strides = entry.strides.data();
  pointers_.push_back(&entry.tensor);
}

void check_status(int status) {
  if (status != 0) refuse(stride0_last_error());
}

std::vector<Shape> result_shapes(const stride0_function& function, const TensorList& arguments) {
  const OwnedPlan owned(function, arguments.data(), runtime::Goal::Shapes);
  check_status(owned.status());
  std::vector<Shape> shapes;
  for (const runtime::TensorPlan& result :
       std::span(owned.plan().tensors + function.arguments, function.results))
    shapes.emplace_back(result.shape.begin(), result.shape.end());
  return shapes;
}

OwnedPlan::OwnedPlan(const stride0_function& function, const DLTensor* const* tensors,
                     runtime::Goal goal, int threads, bool has_data) {
  runtime::Request request{&function, tensors, goal, threads};
  status_ = runtime::make_plan(request, kept_, temporary_, plan_);
  if (status_ != runtime::Done || goal != runtime::Goal::Launch || !has_data) return;
  std::vector<int> order(function.arguments + function.results);
  std::iota(order.begin(), order.end(), 0);
  std::vector<char*> addresses(order.size());
  std::vector<runtime::Placement> placements(order.size());
  status_ = locate_tensors(request, plan_, {addresses.data(), order.data(), placements.data()});
  if (status_ == runtime::Done && request.placements != nullptr)
    status_ = runtime::make_plan(request, kept_, temporary_, plan_);
}

OwnedPlan::OwnedPlan(const stride0_function& function, const TensorList& tensors)
    : OwnedPlan(function, tensors.data(),
                std::ssize(tensors) > function.arguments ? runtime::Goal::NestsAsGiven
                                                         : runtime::Goal::Nests) {}

std::vector<const runtime::Step*> OwnedPlan::steps() const {
  check_status(status_);
  std::vector<const runtime::Step*> all;
  for (const runtime::Step* step = plan_.steps; step != nullptr; step = step->next)
    if (!runtime::is_control_flow(step->kind)) all.push_back(step);
  return all;
}

std::vector<const runtime::Step*> OwnedPlan::launched_steps() const {
  check_status(status_);
  std::vector<const runtime::Step*> all;
  for_each_launched_step(plan_, [&](const runtime::Step& step, bool) { all.push_back(&step); });
  return all;
}

}  // namespace stride0
