#include <HalideBuffer.h>
#include <add.h>
#include <add_rows.h>

#include <cstdio>

int main() {
  // Halide lists the innermost axis first. The kernel was built for a second input that expands
  // along it, and takes buffers of four axes.
  Halide::Runtime::Buffer<float> x(100, 4, 1, 1);
  Halide::Runtime::Buffer<float> column(1, 4, 1, 1);
  Halide::Runtime::Buffer<float> by_halide(100, 4, 1, 1);
  Halide::Runtime::Buffer<float> by_stride0(100, 4, 1, 1);
  x.for_each_element([&](int i, int j, int, int) { x(i, j, 0, 0) = static_cast<float>(i); });
  column.for_each_element(
      [&](int, int j, int, int) { column(0, j, 0, 0) = 1000.0F * static_cast<float>(j); });
  if (add_rows(x, column, by_halide) != 0) return 1;

  int64_t full[] = {4, 100};
  int64_t narrow[] = {4, 1};
  const DLTensor a{x.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, full, nullptr, 0};
  const DLTensor b{column.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, narrow, nullptr, 0};
  const DLTensor sum{by_stride0.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, full, nullptr, 0};
  if (add_main(&a, &b, &sum) != 0) return 1;
  std::printf("%g %g\n", by_halide(99, 3, 0, 0), by_stride0(99, 3, 0, 0));
}
