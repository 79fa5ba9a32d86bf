/* Calls one generated library on several shapes, checks it, and times it beside the plain kernel
 * that clamps its indices. */
#define _POSIX_C_SOURCE 200112L
#include <clamped.h>
#include <gate.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

typedef int (*Kernel)(const DLTensor*, const DLTensor*, const DLTensor*, const DLTensor*);

static DLTensor make_tensor(int rank, int64_t* shape) {
  const int64_t count = rank == 2 ? shape[0] * shape[1] : shape[0];
  void* data = NULL;
  if (posix_memalign(&data, 64, count * sizeof(float)) != 0) exit(1);
  for (int64_t i = 0; i < count; ++i) ((float*)data)[i] = (float)(i * 7 % 23 - 11) / 4;
  return (DLTensor){data, {kDLCPU, 0}, rank, {kDLFloat, 32, 1}, shape, NULL, 0};
}

static int is_right(Kernel kernel, const DLTensor* t) {
  const float *x = t[0].data, *scale = t[1].data, *bias = t[2].data;
  float* y = t[3].data;
  const int64_t columns = t[0].shape[1], count = t[0].shape[0] * columns;
  for (int64_t i = 0; i < count; ++i) y[i] = -1;
  if (kernel(&t[0], &t[1], &t[2], &t[3]) != 0) return 0;
  for (int64_t i = 0; i < count; ++i) {
    const float sum = x[i] * scale[i / columns] + bias[i % columns];
    if (y[i] != (sum > 0 ? sum : 0)) return 0;
  }
  return 1;
}

static double microseconds(Kernel kernel, const DLTensor* t) {
  const int calls = 1 + (int)(5000000 / (t[0].shape[0] * t[0].shape[1] + 1000));
  struct timespec start, end;
  clock_gettime(CLOCK_MONOTONIC, &start);
  for (int i = 0; i < calls; ++i) kernel(&t[0], &t[1], &t[2], &t[3]);
  clock_gettime(CLOCK_MONOTONIC, &end);
  return ((double)(end.tv_sec - start.tv_sec) * 1e6 + (double)(end.tv_nsec - start.tv_nsec) / 1e3) /
         calls;
}

int main(void) {
  int64_t shapes[][2] = {{8, 64}, {64, 768}, {16384, 3}, {999, 1}, {4096, 4096}};
  printf("%12s %12s %12s\n", "shape", "tuned, us", "clamped, us");
  for (size_t s = 0; s < sizeof shapes / sizeof shapes[0]; ++s) {
    int64_t column[] = {shapes[s][0], 1};
    const DLTensor t[] = {make_tensor(2, shapes[s]), make_tensor(2, column),
                          make_tensor(1, &shapes[s][1]), make_tensor(2, shapes[s])};
    if (!is_right(gate_main, t) || !is_right(clamped_main, t)) {
      fprintf(stderr, "wrong result. %s%s\n", gate_last_error(), clamped_last_error());
      return 1;
    }
    double tuned = 1e30, clamped = 1e30;
    for (int round = 0; round < 9; ++round) {
      const double a = microseconds(gate_main, t), b = microseconds(clamped_main, t);
      tuned = a < tuned ? a : tuned;
      clamped = b < clamped ? b : clamped;
    }
    printf("%6d x %-4d %11.2f %12.2f\n", (int)shapes[s][0], (int)shapes[s][1], tuned, clamped);
    for (int i = 0; i < 4; ++i) free(t[i].data);
  }
  puts("All results are right.");
  return 0;
}
