/* What the compiler hands to the runtime. Generated libraries spell these tables in C; the JIT
 * builds them in memory, and Python loads them as an image. */
#ifndef STRIDE0_RUNTIME_TABLES_H
#define STRIDE0_RUNTIME_TABLES_H

#include <dlpack/dlpack.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* C sees these enumerations as bytes. Other headers of the runtime define them. */
#ifdef __cplusplus
namespace stride0::runtime {
enum class Opcode : uint8_t;
enum class StageKind : uint8_t;
enum class ReductionOrder : uint8_t;
enum class Along : uint8_t;
enum class Across : uint8_t;
enum SizeClass : uint8_t;
enum Path : uint8_t;
enum Switch : uint8_t;
enum class Streaming : uint8_t;
enum CpuLevel : uint8_t;
enum class GridForm : uint8_t;
enum class InnerValues : uint8_t;
}  // namespace stride0::runtime
#define STRIDE0_ENUM(name) stride0::runtime::name
extern "C" {
#else
#define STRIDE0_ENUM(name) uint8_t
#endif

/* NOLINTBEGIN(modernize-*,readability-identifier-naming) */
#define STRIDE0_MAX_RANK 64
#define STRIDE0_MAX_READS 32
#define STRIDE0_MAX_WRITES 8
#define STRIDE0_MOST_STENCIL_AXES 5

/* One step of the shape program, defining the register with its own index. See opcode.h. */
typedef struct stride0_instruction {
  STRIDE0_ENUM(Opcode) opcode;
  int32_t guard; /* runs only if this register is true; -1: always */
  int32_t first; /* of its operands in the pool */
  int32_t count;
  int64_t attribute;
} stride0_instruction;

/* One pass of a kernel over a domain. Each operand is accessed through a view, which says what
 * memory it is and where each position of the domain lies in it. Shapes and views are registers. */
typedef struct stride0_stage {
  STRIDE0_ENUM(StageKind) kind;
  int32_t kernel;
  int32_t domain;   /* a shape */
  uint64_t reduced; /* a bit for each axis of the domain that a reduction walks */
  int32_t combiner; /* the kernel that reduces a reduction's partial results, if it can have any */
  int32_t number;   /* of a Verify's message, a Bind's address or a Segment; a SolveKind */
  int32_t read_count;
  int32_t write_count;
  int32_t reads[STRIDE0_MAX_READS];
  int32_t writes[STRIDE0_MAX_WRITES];
} stride0_stage;

/* How one operand of a loop nest moves along a row, and from row to row. */
typedef struct stride0_access {
  STRIDE0_ENUM(Along) along;
  STRIDE0_ENUM(Across) across;
} stride0_access;

/* The shape of a GPU kernel. */
typedef struct stride0_grid {
  STRIDE0_ENUM(GridForm) form;
  int32_t threads;    /* in a block, as nearly as the call allows */
  int32_t vector;     /* the elements that a thread takes side by side... */
  int32_t unroll;     /* ...and how many times */
  uint64_t wide;      /* a bit for each operand whose vectors are single, aligned accesses */
  bool flat;          /* a vector may run on from one row into the next */
  uint32_t by_value;  /* a bit for each input that may be a single element within the call */
  uint32_t indices;   /* of a scatter: a bit for each input that its places depend on */
  int32_t chains;     /* of a product, that a block takes side by side */
  int32_t held_bytes; /* of a long row's inputs, by a thread */
  int32_t tile[STRIDE0_MOST_STENCIL_AXES]; /* of a stencil's results */
} stride0_grid;

/* A compiled loop nest. */
typedef struct stride0_variant {
  /* Takes a KernelCall, and Transfers or null. That for a GPU puts its GridTexts at `call`. */
  int (*code)(void* call, void* transfers);
  /* The calls that it is meant for. */
  struct {
    const stride0_access* access; /* for each operand */
    STRIDE0_ENUM(CpuLevel) least_cpu;
    STRIDE0_ENUM(SizeClass) size_class;
    int64_t least_bytes; /* that the nest touches */
    int64_t most_bytes;  /* 0: no limit */
    int32_t least_inner;
    int32_t most_inner; /* 0: no limit */
    int32_t most_axes;  /* 0: no limit */
    bool snug;          /* only rows of which it computes little twice */
    /* Along the first so many axes, each operand in turn has these strides, in elements. The
     * extents of all but the last of them are exactly what the code needs. */
    int32_t exact_axes;
    const int32_t* strides;
  } serves;
  /* What `code` assumes. */
  struct {
    STRIDE0_ENUM(Path) path;
    int32_t rank; /* of its buffers */
    /* The least extents of the first three axes. It computes some elements twice unless these
     * divide the extents. */
    int32_t columns;
    int32_t rows;
    int32_t planes;
    int32_t lanes; /* of a product's vectors; its tile has `rows` times `columns` results */
  } needs;
  stride0_grid grid;
  /* How to run it. Zero leaves a choice to the runtime. */
  struct {
    STRIDE0_ENUM(Switch) threads;
    STRIDE0_ENUM(Streaming) stream;
    int32_t task_kib;
    int32_t block_bytes;
    int32_t threads_from_ns; /* the least work that is shared among threads */
    /* Of a product: whether inputs are copied into panels, and threads share out columns. */
    STRIDE0_ENUM(Switch) pack;
    STRIDE0_ENUM(Switch) by_columns;
  } launch;
} stride0_variant;

typedef struct stride0_kernel {
  int32_t inputs;
  int32_t outputs;
  int32_t cost;          /* rough vector instructions for each vector of results */
  bool counts;           /* reads its own position, so its nest must have one axis */
  bool needs_statements; /* it looks up, loops or scatters */
  STRIDE0_ENUM(ReductionOrder) order;
  STRIDE0_ENUM(ReductionOrder) tile_order; /* as a product; None if it cannot be one */
  const stride0_variant* variants;         /* the first that suits is used */
  int32_t variant_count;
} stride0_kernel;

typedef struct stride0_parameter {
  int32_t code; /* DLPack's */
  int32_t bits;
  int32_t rank;          /* -1: any */
  int32_t gives_extents; /* the shape program reads its values */
} stride0_parameter;

/* How the untuned code runs on one kind of processor. docs/tuning.md defines the settings. */
typedef struct stride0_processor {
  int32_t family;
  int32_t model; /* -1: any */
  STRIDE0_ENUM(Streaming) stream;
  STRIDE0_ENUM(Streaming) ragged;
  bool bursts_transposes;
  int32_t threads_from_ns;
} stride0_processor;

struct stride0_device;
struct stride0_own_code;

typedef struct stride0_function {
  const char* name;
  const char* id; /* the same in every build of a module's function */
  int64_t serial; /* tells apart functions that the JIT builds at one address */
  const struct stride0_device* device; /* null: the CPU */
  /* Each is null unless it is needed, so that it is not linked. */
  const struct stride0_own_code* solver;
  const struct stride0_own_code* sorter;
  int32_t arguments;
  int32_t results;
  const stride0_parameter* parameters; /* arguments, then results */
  const stride0_instruction* instructions;
  int32_t instruction_count;
  const int64_t* pool;
  const stride0_stage* stages;
  const char* const* messages;
  const void* constants;
  int64_t constant_bytes;
  const stride0_kernel* kernels; /* the first four copy elements of 1, 2, 4 and 8 bytes */
  int32_t kernel_count;
  /* The schedule of its stencils on a CPU. */
  struct {
    STRIDE0_ENUM(InnerValues) inner;
    int32_t block_kib; /* 0: by the size of the cache */
  } regions;
  const stride0_processor* processors; /* the first that matches the machine counts */
  int32_t processor_count;
  /* If set, it gets the time of each Step on a CPU. A region's is that of its last. */
  void (*report_time)(const struct stride0_function* function, const void* step, int64_t ns);
  /* If set, variants may lack their code until this has seen a Plan that uses them. 0: it is there.
   */
  int (*load_code)(const struct stride0_function* function, const void* plan);
} stride0_function;

/* Threads and scratch memory. Each library has its own, but a host that loads many may lend them
 * all the same. Libraries of different releases meet here, so this only grows at its end. */
typedef struct stride0_resources {
  /* As run_on_pool does. */
  void (*run)(void (*task)(void* closure, int64_t index), void* closure, int64_t count,
              int32_t threads, bool brief);
  /* Null if memory has run out. `ticket` is for giving it back. */
  char* (*take_scratch)(int64_t bytes, void** ticket);
  void (*return_scratch)(char* memory, void* ticket);
} stride0_resources;

typedef struct stride0_options {
  size_t size;
  int32_t threads;
  void (*parallel_for)(void* context, int64_t count, void (*task)(void* closure, int64_t index),
                       void* closure);
  void* parallel_context;
  void* stream;
  const stride0_resources* resources; /* null: the library's own */
  const volatile int* cancel;
} stride0_options;

typedef struct stride0_shape {
  int32_t ndim;
  int64_t shape[STRIDE0_MAX_RANK];
} stride0_shape;

extern const struct stride0_device stride0_cuda;
extern const struct stride0_device stride0_opencl;
extern const struct stride0_own_code stride0_solves;
extern const struct stride0_own_code stride0_sorts;

/* `tensors` holds the arguments, then the results. */
int stride0_call(const stride0_function* function, const stride0_options* options,
                 const DLTensor* const* tensors);
int stride0_shapes(const stride0_function* function, const DLTensor* const* arguments,
                   stride0_shape* const* shapes);
/* Null stops. */
int stride0_record_calls(const char* file);
const char* stride0_last_error(void);
/* NOLINTEND(modernize-*,readability-identifier-naming) */

#ifdef __cplusplus
}
#endif
#endif
