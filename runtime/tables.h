/* What the compiler hands to the runtime. Generated libraries spell these tables in C; the JIT
 * builds them in memory. */
#ifndef STRIDE0_RUNTIME_TABLES_H
#define STRIDE0_RUNTIME_TABLES_H

#include <dlpack/dlpack.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-*,readability-identifier-naming) */
#define STRIDE0_MAX_RANK 64

/* One step of the shape program, defining the register with its own index. See opcode.h. */
typedef struct stride0_instruction {
  int32_t opcode;
  int32_t guard; /* runs only if this register is true; -1: always */
  int32_t first; /* of its operands in the pool */
  int32_t count;
  int64_t attribute;
} stride0_instruction;

/* A compiled loop nest, the calls that it suits, and how to run it. */
typedef struct stride0_variant {
  int (*code)(void** buffers);
  const char* access; /* as in pattern.h; '*' matches anything, 'b' matches 0 and 1 */
  int32_t path;       /* a Path of pattern.h */
  int32_t cpu_level;  /* a CpuLevel of machine.h */
  int32_t size_class; /* -1: all */
  int32_t least_inner;
  int32_t most_inner; /* 0: no limit */
  int32_t most_axes;  /* 0: no limit */
  int32_t rank;       /* of the buffers that `code` takes */
  int32_t columns;    /* `code` needs at least this many columns... */
  int32_t rows;       /* ...and rows, and computes some twice unless these divide the extents */
  int32_t aligned;    /* `columns` must divide the extent, the strides and the addresses */
  int32_t threads;    /* this and `stream`: a Switch of pattern.h */
  int32_t stream;
  int32_t task_kib; /* this and `block_bytes`: 0 leaves it to the runtime */
  int32_t block_bytes;
} stride0_variant;

typedef struct stride0_kernel {
  int32_t inputs;
  int32_t outputs;
  int32_t cost;                    /* rough vector instructions for each vector of results */
  int32_t counts;                  /* reads its own position, so its nest must have one axis */
  const stride0_variant* variants; /* the first that suits is used */
  int32_t variant_count;
} stride0_kernel;

typedef struct stride0_parameter {
  int32_t code; /* DLPack's */
  int32_t bits;
  int32_t rank;          /* -1: any */
  int32_t gives_extents; /* the shape program reads its values */
} stride0_parameter;

struct stride0_device;

typedef struct stride0_function {
  const char* name;
  int64_t serial; /* tells apart functions that the JIT builds at one address */
  const struct stride0_device* device; /* null: the CPU */
  int32_t arguments;
  int32_t results;
  const stride0_parameter* parameters; /* arguments, then results */
  const stride0_instruction* instructions;
  int32_t instruction_count;
  const int64_t* pool;
  const char* const* messages;
  const void* constants;
  int64_t constant_bytes;
  const stride0_kernel* kernels; /* the first four copy elements of 1, 2, 4 and 8 bytes */
  int32_t kernel_count;
} stride0_function;

typedef struct stride0_options {
  size_t size;
  int32_t threads;
  void (*parallel_for)(void* context, int64_t count, void (*task)(void* closure, int64_t index),
                       void* closure);
  void* parallel_context;
  void* stream;
} stride0_options;

typedef struct stride0_shape {
  int32_t ndim;
  int64_t shape[STRIDE0_MAX_RANK];
} stride0_shape;

extern const struct stride0_device stride0_cuda;
extern const struct stride0_device stride0_opencl;

/* `tensors` holds the arguments, then the results. */
int stride0_call(const stride0_function* function, const stride0_options* options,
                 const DLTensor* const* tensors);
int stride0_shapes(const stride0_function* function, const DLTensor* const* arguments,
                   stride0_shape* const* shapes);
const char* stride0_last_error(void);
/* NOLINTEND(modernize-*,readability-identifier-naming) */

#ifdef __cplusplus
}
#endif
#endif
