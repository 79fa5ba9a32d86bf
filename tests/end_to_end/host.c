/* Uses libadd.so as a server would, and counts what it allocates and what threads it leaves. */
#include <add.h>
#include <dirent.h>
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

enum { ROWS = 300, COLUMNS = 700 };

static int allocations;
/* NOLINTBEGIN(bugprone-reserved-identifier) */
void* __libc_malloc(size_t size);
void* __libc_memalign(size_t alignment, size_t size);
/* NOLINTEND(bugprone-reserved-identifier) */
void* malloc(size_t size) { return ++allocations, __libc_malloc(size); }
void* aligned_alloc(size_t alignment, size_t size) {
  return ++allocations, __libc_memalign(alignment, size);
}

static int count_threads(void) {
  int count = -2;
  DIR* tasks = opendir("/proc/self/task");
  while (readdir(tasks) != NULL) ++count;
  closedir(tasks);
  return count;
}

int main(int argc, char** argv) {
  static float x[ROWS * COLUMNS], y[ROWS * COLUMNS];
  void* library = dlopen(argv[argc - 1], RTLD_NOW);
  int (*add)(const add_options*, const DLTensor*, const DLTensor*, const DLTensor*) = NULL;
  *(void**)&add = dlsym(library, "add_main_with");
  int64_t shape[] = {ROWS, COLUMNS};
  const DLTensor in = {x, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, NULL, 0};
  const DLTensor out = {y, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, NULL, 0};
  const add_options options = {sizeof options, 3, NULL, NULL, NULL};

  int status = add(&options, &in, &in, &out);
  const int before = allocations;
  for (shape[0] = ROWS; shape[0] > 0; --shape[0]) status |= add(&options, &in, &in, &out);
  const int allocated = allocations - before;
  const int running = count_threads();
  dlclose(library);
  /* A thread that has been joined may stay listed for a moment. */
  for (int tries = 0; tries < 200 && count_threads() > 1; ++tries) usleep(10000);
  printf("status %d, %d allocations, %d threads, then %d\n", status, allocated, running,
         count_threads());
  return 0;
}
