/* stride0 compile add.mlir -o out && cc add.c -Iout/include out/lib/libadd.a -lm && ./a.out */
#include <add.h>
#include <stdio.h>

static DLTensor matrix(float* data, int64_t* shape) {
  return (DLTensor){data, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, NULL, 0};
}

int main(void) {
  float column[] = {10, 20}, row[] = {1, 2, 3}, sum[6];
  const DLTensor a = matrix(column, (int64_t[]){2, 1});
  const DLTensor b = matrix(row, (int64_t[]){1, 3});

  add_shape shape;
  const DLTensor result = matrix(sum, shape.shape);
  if (add_main_shapes(&a, &b, &shape) != 0 || add_main(&a, &b, &result) != 0) {
    fprintf(stderr, "%s\n", add_last_error());
    return 1;
  }
  for (int i = 0; i < 6; ++i) printf("%g%c", sum[i], i % 3 == 2 ? '\n' : ' ');
  return 0;
}
