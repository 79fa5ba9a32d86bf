#include "runtime/plan/overlap.h"

#include <algorithm>

#include "runtime/integers.h"
#include "runtime/shapes/tensors.h"

namespace stride0::runtime {
namespace {

/// With up to this many pairs of a result and a tensor, trying them all is quicker than sorting.
constexpr int most_tried_pairs = 32;

class Locator {
 public:
  Locator(Request& request, const Plan& plan, const Whereabouts& whereabouts)
      : request_(request),
        function_(*request.function),
        plan_(plan),
        found_(whereabouts),
        count_(function_.arguments + function_.results) {}

  Status locate() {
    for (int i = 0; i < count_; ++i)
      if (const char* const problem = record_address(i))
        return fail(Refused, "%s %s", ParameterName(function_, i).text, problem);
    if (function_.results * count_ <= most_tried_pairs && !any_result_meets_a_tensor()) return Done;
    return sweep();
  }

 private:
  const char* record_address(int i) {
    const TensorPlan& tensor = plan_.tensors[i];
    found_.addresses[i] = nullptr;
    if (tensor.low == tensor.high || (!tensor.used && !is_result(i))) return nullptr;
    if (request_.tensors[i]->data == nullptr) return "has a null data pointer";
    found_.addresses[i] = first_element(*request_.tensors[i]);
    const stride0_parameter& type = function_.parameters[i];
    const int alignment = bytes_for_bits(type.bits) / (type.code == kDLComplex ? 2 : 1);
    const bool aligned = (reinterpret_cast<uintptr_t>(found_.addresses[i]) & (alignment - 1)) == 0;
    return aligned ? nullptr : "is not aligned for its element type";
  }

  [[nodiscard]] bool is_result(int i) const { return i >= function_.arguments; }
  /// The stretch of memory that a tensor spans; empty, at 0, if the call does not touch it.
  [[nodiscard]] intptr_t low(int i) const { return edge(i, plan_.tensors[i].low); }
  [[nodiscard]] intptr_t high(int i) const { return edge(i, plan_.tensors[i].high); }
  [[nodiscard]] intptr_t edge(int i, int64_t offset) const {
    const auto address = reinterpret_cast<intptr_t>(found_.addresses[i]);
    return address == 0 ? 0 : address + offset;
  }
  [[nodiscard]] bool spans_meet(int a, int b) const { return low(a) < high(b) && low(b) < high(a); }

  [[nodiscard]] bool any_result_meets_a_tensor() const {
    for (int result = function_.arguments; result < count_; ++result)
      for (int other = 0; other < result; ++other)
        if (spans_meet(result, other)) return true;
    return false;
  }

  /// Walks through memory, from one cluster of tensors whose spans meet to the next.
  [[gnu::noinline]] Status sweep() {
    const std::span<int> order(found_.order, count_);
    const auto start = [&](int i) { return std::pair(low(i), i); };
    if (!std::ranges::is_sorted(order, {}, start)) std::ranges::sort(order, {}, start);
    for (size_t first = 0, last = 0; first < order.size(); first = last) {
      intptr_t end = high(order[last++]);
      for (; last < order.size() && low(order[last]) < end; ++last)
        end = std::max(end, high(order[last]));
      if (const Status status = settle(order.subspan(first, last - first))) return status;
    }
    return Done;
  }

  Status settle(std::span<const int> cluster) {
    size_t results = 0;
    for (size_t i = 0; i < cluster.size(); ++i) {
      if (!is_result(cluster[i])) continue;
      ++results;
      for (size_t j = i + 1; j < cluster.size() && low(cluster[j]) < high(cluster[i]); ++j) {
        const auto [a, b] = std::minmax(cluster[i], cluster[j]);
        if (is_result(a) && !take_turns(a, b))
          return fail(Refused, "results %d and %d overlap", a - function_.arguments,
                      b - function_.arguments);
      }
    }
    // A device works on its own copies of the host's tensors.
    const bool in_place = results > 0 && results < cluster.size() &&
                          (function_.device == nullptr || !on_host(*request_.tensors[cluster[0]]));
    for (const int i : cluster) {
      const int anchor = in_place ? cluster[0] : i;
      found_.placements[i] = {anchor, found_.addresses[i] - found_.addresses[anchor]};
    }
    if (in_place) request_.placements = found_.placements;
    return Done;
  }

  /// For two results whose spans meet: whether they share no byte.
  [[nodiscard]] bool take_turns(int a, int b) const {
    const TensorPlan& x = plan_.tensors[a];
    const TensorPlan& y = plan_.tensors[b];
    const int64_t distance = found_.addresses[b] - found_.addresses[a];
    if (distance == 0 || !std::ranges::equal(x.strides, y.strides)) return false;
    // Both lie inside a tensor with the larger of each extent.
    int64_t shape[STRIDE0_MAX_RANK];
    std::ranges::transform(x.shape, y.shape, shape,
                           [](int64_t p, int64_t q) { return std::max(p, q); });
    TensorPlan both = x;
    both.shape = {shape, x.shape.size()};
    const int bits = std::max(function_.parameters[a].bits, function_.parameters[b].bits);
    return elements_are_distinct(both, bytes_for_bits(bits), distance);
  }

  Request& request_;
  const stride0_function& function_;
  const Plan& plan_;
  const Whereabouts& found_;
  int count_;
};

}  // namespace

Status locate_tensors(Request& request, const Plan& plan, const Whereabouts& whereabouts) {
  return Locator(request, plan, whereabouts).locate();
}

}  // namespace stride0::runtime
