#include "autotune/measure/harness.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstring>

#include "autotune/measure/cores.h"
#include "autotune/measure/limit.h"
#include "autotune/problems/mix.h"
#include "runtime/integers.h"
#include "support/error.h"

namespace stride0 {
namespace {

using runtime::Direction;

constexpr int64_t rotated_bytes = 192 << 20;
constexpr int64_t most_rotations = 256;
/// Where tensors lie decides which of their lines evict each other, and that may decide a winner.
/// Larger ones have so many pages that it evens out.
constexpr int64_t placements = 7;
constexpr int64_t most_placed_bytes = 8 << 20;
constexpr double least_batch_ns = 1e6;
/// A call that takes longer gains nothing from the one before it.
constexpr double longest_warmed_ns = 5e6;
constexpr char poison = '\xA5';

/// NaNs count as equal, since their signs depend on the order of operands.
template <typename Word>
std::uint64_t digest_words(std::span<const char> bytes, std::uint64_t greatest) {
  std::uint64_t sum = 0;
  for (size_t at = 0; at < bytes.size(); at += sizeof(Word)) {
    Word word = 0;
    std::memcpy(&word, &bytes[at], sizeof word);
    const bool nan = greatest != 0 && static_cast<Word>(word << 1) >> 1 > greatest;
    const std::uint64_t product =
        ((nan ? 1 : std::uint64_t{word}) ^ at) * (2 * at + 0x9E3779B97F4A7C15);
    sum += product ^ product >> 32;
  }
  return sum;
}

std::uint64_t digest(const Tensor& tensor) {
  const Element part = part_of(tensor.element());
  const std::uint64_t greatest = is(part, Floating) ? greatest_float(part) : 0;
  switch (bytes_of(part)) {
    case 1: return digest_words<std::uint8_t>(tensor.bytes(), greatest);
    case 2: return digest_words<std::uint16_t>(tensor.bytes(), greatest);
    case 4: return digest_words<std::uint32_t>(tensor.bytes(), greatest);
    default: return digest_words<std::uint64_t>(tensor.bytes(), greatest);
  }
}

/// A result may be all that is left of terms near 1 which cancel, unless many have one sign.
double scale_of(Element element, const std::vector<Sample>& samples, size_t result) {
  std::vector<Bits> values;
  for (const Sample& sample : samples)
    if (sample.result == static_cast<int>(result)) values.push_back(sample.value);
  const auto all_have_sign = [&](int sign) {
    return std::ranges::all_of(
        values, [&](Bits value) { return sign * decode_float(element, value.real) > 0; });
  };
  const bool may_cancel =
      !is(element, Floating) || values.size() < 32 || !(all_have_sign(1) || all_have_sign(-1));
  return may_cancel ? 1 : usual_size(element, values);
}

}  // namespace

Harness::Harness(const stride0_function& function, const CallShapes& shapes)
    : device_(function.device), arguments_(function.arguments), shapes_(shapes) {
  const TensorList described(function, shapes);
  const OwnedPlan plan(function, described);
  check_status(plan.status());
  if (shapes_.size() == arguments_)
    for (const Shape& shape : result_shapes(function, described)) shapes_.push_back({shape});
  host_ = make_stored_arguments(function, shapes);
  for (size_t i = 0; i < shapes_.size(); ++i) {
    if (i >= arguments_)
      host_.emplace_back(element_of(function.parameters[i]), Spacing(shapes_[i]).stored_shape());
    const Shape& shape = shapes_[i].shape;
    const int64_t count = runtime::count_elements(shape.data(), std::ssize(shape));
    if (plan.plan().tensors[i].used)
      (i < arguments_ ? read_bytes_ : written_bytes_) +=
          std::min(count, host_[i].count()) * bytes_of(host_[i].element());
    held_bytes_ += std::ssize(host_[i].bytes());
  }
  if (device_ == nullptr) {
    TensorList& call = calls_.emplace_back();
    for (const Tensor& tensor : host_) add_to(call, tensor.bytes().data(), kDLCPU);
    while (held_bytes_ <= most_placed_bytes && std::ssize(calls_) < placements) place_again();
    return;
  }
  device_->open(session_);
  check_status(session_.status);
  const int64_t copies =
      device_->tensor_type == kDLCUDA
          ? std::clamp<int64_t>(rotated_bytes / (held_bytes_ + 1) + 1, 1, most_rotations)
          : 1;
  for (int64_t turn = 0; turn < copies; ++turn) {
    TensorList& call = calls_.emplace_back();
    for (size_t i = 0; i < host_.size(); ++i) {
      const Tensor& tensor = host_[i];
      if (function.parameters[i].gives_extents != 0) {
        call.add(tensor);
        continue;
      }
      char* const memory = allocate(tensor.bytes().size());
      if (i < arguments_)
        copy(Direction::ToDevice, memory, tensor.bytes().data(), tensor.bytes().size());
      add_to(call, memory, static_cast<DLDeviceType>(device_->tensor_type));
    }
  }
}

void Harness::place_again() {
  constexpr int64_t line = 64;
  constexpr int64_t page = 4096;
  TensorList& call = calls_.emplace_back();
  for (const Tensor& tensor : host_) {
    const Tensor& room =
        copies_.emplace_back(Element::U8, Shape{std::ssize(tensor.bytes()) + page});
    char* const start = room.bytes().data() + mix(copies_.size()) % (page / line) * line;
    std::ranges::copy(tensor.bytes(), start);
    add_to(call, start, kDLCPU);
  }
}

void Harness::add_to(TensorList& call, char* memory, DLDeviceType device) const {
  const ArgumentShape& tensor = shapes_[call.size()];
  const Element element = host_[call.size()].element();
  call.add(element, tensor.shape, memory, device, tensor.strides,
           Spacing(tensor).place_of(0) * bytes_of(element));
}

Harness::~Harness() {
  for (char* const memory : allocations_) device_->release(session_, memory);
  if (device_ != nullptr) device_->close(session_);
}

char* Harness::allocate(size_t bytes) {
  char* const memory = device_->allocate(session_, bytes + 1);
  check_status(session_.status);
  return allocations_.emplace_back(memory);
}

void Harness::copy(Direction direction, void* to, const void* from, size_t bytes) {
  if (device_ != nullptr && bytes != 0) device_->copy(session_, direction, to, from, bytes);
  check_status(session_.status);
}

template <typename Work>
double Harness::batch_ns(int64_t calls, Work work) {
  const auto start = std::chrono::steady_clock::now();
  for (int64_t i = 0; i < calls; ++i) work();
  if (device_ != nullptr) device_->synchronise(session_);
  const std::chrono::duration<double, std::nano> elapsed = std::chrono::steady_clock::now() - start;
  check_status(session_.status);
  return elapsed.count() / static_cast<double>(calls);
}

std::uint64_t Harness::run_on_poison(const stride0_function& function) {
  for (size_t i = arguments_; i < host_.size(); ++i) {
    std::ranges::fill(host_[i].bytes(), poison);
    copy(Direction::ToDevice, tensors()[i]->data, host_[i].bytes().data(), host_[i].bytes().size());
  }
  last_run_ns_ = batch_ns(1, [&] { check_status(stride0_call(&function, nullptr, tensors())); });
  std::uint64_t sum = 0;
  for (size_t i = arguments_; i < host_.size(); ++i) {
    copy(Direction::ToHost, host_[i].bytes().data(), tensors()[i]->data, host_[i].bytes().size());
    sum = mix(sum + digest(host_[i]));
  }
  return sum;
}

std::string Harness::compare(const std::vector<Sample>& samples, bool exact) const {
  std::string first;
  size_t differing = 0;
  std::vector<std::optional<double>> scales(host_.size() - arguments_);
  for (size_t i = 0; !exact && i < scales.size(); ++i)
    scales[i] = scale_of(host_[arguments_ + i].element(), samples, i);
  for (const auto& [result, index, expected] : samples) {
    const Tensor& tensor = host_.at(arguments_ + result);
    const Bits found = tensor.at(Spacing(shapes_[arguments_ + result]).place_of(index));
    if (agree(tensor.element(), found, expected, scales[result]) || differing++ > 0) continue;
    first = str("result ", result, " is ", describe(tensor.element(), found), " at ", index,
                ", not ", describe(tensor.element(), expected));
  }
  // A comparison or a rounding after an inexact function may fall either way, rarely.
  return differing > (exact ? 0 : samples.size() / 100) ? first : "";
}

std::vector<std::vector<double>> Harness::time(
    const std::vector<const stride0_function*>& functions, int rounds, const Observer& observe) {
  const auto next_copy = [&] { turn_ = turn_ + 1 == calls_.size() ? 0 : turn_ + 1; };
  const auto batch = [&](size_t which, int64_t calls, bool counts = false) {
    const double ns = batch_ns(calls, [&] {
      if (device_ != nullptr) next_copy();
      check_status(stride0_call(functions[which], nullptr, calls_[turn_].data()));
    });
    observe(which, counts ? calls : 0);
    return last_run_ns_ = ns;
  };
  std::vector<int64_t> calls(functions.size(), 1);
  const bool is_long = last_run_ns_ > longest_warmed_ns && batch(0, 1) > longest_warmed_ns;
  for (size_t i = 0; i < functions.size() && !is_long; ++i) {
    batch(i, 1);
    for (double ns = 0; (ns = batch(i, calls[i]) * static_cast<double>(calls[i])) < least_batch_ns;)
      calls[i] = std::llround(
          std::ceil(static_cast<double>(calls[i]) * std::min(1.1 * least_batch_ns / ns, 30.0)));
  }
  std::vector<std::vector<double>> times(functions.size());
  if (device_ == nullptr) spread_the_threads();
  for (int round = 0; round < rounds; ++round) {
    next_copy();
    for (size_t turn = 0; turn < functions.size(); ++turn) {
      const size_t i = (turn + round) % functions.size();
      // Another function or copy has left the caches and the threads in its own state.
      if (!is_long && (functions.size() > 1 || calls_.size() > 1)) batch(i, calls[i] / 8 + 1);
      times[i].push_back(batch(i, calls[i], true));
    }
  }
  return times;
}

double Harness::limit() {
  const int64_t calls =
      std::clamp<int64_t>((int64_t{64} << 20) / (bytes() + 1), device_ != nullptr ? 16 : 1, 2000);
  const auto typical = [&](auto work) {
    std::vector<double> times(7);
    for (double& time : times) time = batch_ns(calls, work);
    return median(times);
  };
  if (device_ != nullptr) {
    char* const from = allocate(bytes() / 2);
    char* const to = allocate(bytes() / 2);
    return typical([&] { copy(Direction::WithinDevice, to, from, bytes() / 2); });
  }
  const StreamingLoop loop(read_bytes_, written_bytes_);
  double best = __builtin_inf();
  for (const StreamingLoop::Manner manner : StreamingLoop::manners)
    best = std::min(best, typical([&] { loop.run(manner); }));
  return best;
}

std::string device_name(const stride0_device* device) {
  if (device == nullptr) return processor_name();
  runtime::DeviceSession session;
  char name[1024] = {};
  device->open(session);
  check_status(session.status);
  device->name(session, name, sizeof name - 1);
  device->close(session);
  return name;
}

}  // namespace stride0
