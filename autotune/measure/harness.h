// Holds one call's tensors where the kernels run, and checks and times functions on them.
#pragma once

#include <functional>

#include "autotune/measure/comparison.h"
#include "autotune/problems/problem.h"
#include "runtime/gpu/device.h"

namespace stride0 {

class Harness {
 public:
  /// `function` gives the signature and the device; others with the same ones can then be run.
  Harness(const stride0_function& function, const CallShapes& shapes);
  ~Harness();
  Harness(const Harness&) = delete;
  Harness& operator=(const Harness&) = delete;

  [[nodiscard]] const DLTensor* const* tensors() const { return calls_[0].data(); }

  /// Runs once on poisoned results, and returns a digest of all they hold afterwards.
  std::uint64_t run_on_poison(const stride0_function& function);
  /// How the last results differ from the samples; empty if they agree.
  [[nodiscard]] std::string compare(const std::vector<Sample>& samples, bool exact) const;

  /// Is told the function that has just run, and how often; 0 if that was not timed.
  using Observer = std::function<void(size_t function, int64_t calls)>;
  /// Nanoseconds for each call, by function and then by round. The functions take turns. Each must
  /// have run before.
  std::vector<std::vector<double>> time(
      const std::vector<const stride0_function*>& functions, int rounds,
      const Observer& observe = [](size_t, int64_t) {});
  /// Nanoseconds to move as many bytes as a call reads and writes.
  double limit();
  [[nodiscard]] int64_t bytes() const { return read_bytes_ + written_bytes_; }
  [[nodiscard]] int64_t written_bytes() const { return written_bytes_; }
  /// On the host, with the gaps between elements.
  [[nodiscard]] int64_t held_bytes() const {
    return held_bytes_ * (device_ == nullptr ? std::ssize(calls_) : 1);
  }

 private:
  void place_again();
  void add_to(TensorList& call, char* memory, DLDeviceType device) const;
  void copy(runtime::Direction direction, void* to, const void* from, size_t bytes);
  char* allocate(size_t bytes);
  template <typename Work>
  double batch_ns(int64_t calls, Work work);

  const stride0_device* device_;
  runtime::DeviceSession session_;
  size_t arguments_;
  // Both have the arguments, then the results.
  CallShapes shapes_;
  std::vector<Tensor> host_;
  int64_t held_bytes_ = 0;
  int64_t read_bytes_ = 0;
  int64_t written_bytes_ = 0;
  std::vector<Tensor> copies_;
  // A GPU's calls rotate through copies that together outgrow its cache. A processor's rounds do,
  // through a few at other addresses.
  std::vector<TensorList> calls_;
  std::vector<char*> allocations_;
  size_t turn_ = 0;
  double last_run_ns_ = 0;
};

/// What the database calls the processor or GPU that runs kernels for `device`.
std::string device_name(const stride0_device* device);

}  // namespace stride0
