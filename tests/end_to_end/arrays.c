/* Calls the entries that take arrays. k_main gives a0 - a1 + a2 - ..., and k_nothing has no
 * tensors. */
#include <k.h>
#include <stdio.h>

enum { ARGUMENTS = 300 };

static void print_refusal(const char* label, int status) {
  printf("%s: %d, %s\n", label, status, k_last_error());
}

int main(void) {
  static int32_t values[ARGUMENTS + 1][2];
  static DLTensor tensors[ARGUMENTS + 1];
  const DLTensor* pointers[ARGUMENTS + 1];
  int64_t extent = 2;
  for (int i = 0; i <= ARGUMENTS; ++i) {
    values[i][0] = i;
    values[i][1] = 2 * i;
    tensors[i] = (DLTensor){values[i], {kDLCPU, 0}, 1, {kDLInt, 32, 1}, &extent, NULL, 0};
    pointers[i] = &tensors[i];
  }

  k_shape shape = {0};
  k_shape* const shapes[] = {&shape};
  int status = k_main_call_shapes(pointers, shapes);
  printf("shapes: %d, rank %d, extent %d\n", status, shape.ndim, (int)shape.shape[0]);
  status = k_main_call(NULL, pointers);
  printf("call: %d, %d %d\n", status, values[ARGUMENTS][0], values[ARGUMENTS][1]);

  const k_options options = {sizeof options, -1, NULL, NULL, NULL};
  print_refusal("with options", k_main_call(&options, pointers));
  print_refusal("no tensors", k_main_call(NULL, NULL));
  print_refusal("no arguments", k_main_call_shapes(NULL, shapes));
  print_refusal("no shapes", k_main_call_shapes(pointers, NULL));
  pointers[ARGUMENTS - 1] = NULL;
  print_refusal("one missing", k_main_call(NULL, pointers));
  printf("nothing: %d %d\n", k_nothing_call(NULL, NULL), k_nothing_call_shapes(NULL, NULL));
  return 0;
}
