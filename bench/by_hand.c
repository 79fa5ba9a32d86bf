/* Three of bench/iterative.py's programs as one would write them in C, for bench/loops.py. */
#include <stddef.h>

void element_by_element(const float* restrict x, float* restrict y, size_t n) {
  float last = y[0] = x[0];
  for (size_t i = 1; i < n; ++i) y[i] = last = 0.5F * last + x[i];
}

void centred_scan(const float* restrict rows, float* restrict states, size_t n) {
  float s[8];
  for (int k = 0; k < 8; ++k) s[k] = rows[k];
  for (size_t i = 0; i < n; ++i) {
    const float mean = (((s[0] + s[4]) + (s[2] + s[6])) + ((s[1] + s[5]) + (s[3] + s[7]))) / 8;
    for (int k = 0; k < 8; ++k) states[8 * i + k] = s[k] = 0.5F * (s[k] - mean) + rows[8 * i + k];
  }
}

void linear_control(const float* restrict a, const float* restrict b, const float* restrict gains,
                    const float* restrict start, float* restrict cost, size_t n) {
  float x[6];
  double total = 0;
  for (int k = 0; k < 6; ++k) x[k] = start[k];
  for (size_t i = 0; i < n; ++i, gains += 12) {
    float u[2] = {0, 0};
    float next[6];
    float own = 0;
    for (int row = 0; row < 2; ++row) {
      for (int k = 0; k < 6; ++k) u[row] += gains[6 * row + k] * x[k];
      u[row] = u[row] < -1 ? -1 : (u[row] > 1 ? 1 : u[row]);
      own += 0.1F * u[row] * u[row];
    }
    for (int row = 0; row < 6; ++row) {
      next[row] = b[2 * row] * u[0] + b[2 * row + 1] * u[1] + 0.01F;
      for (int k = 0; k < 6; ++k) next[row] += a[6 * row + k] * x[k];
      own += x[row] * x[row];
    }
    for (int k = 0; k < 6; ++k) x[k] = next[k];
    total += own;
  }
  *cost = (float)total;
}
