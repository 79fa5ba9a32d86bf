// A stand-in for libcuda.so.1 that interprets PTX on the CPU: its entry points.
// It checks values and the driver's rules. It says nothing about speed.
#include <algorithm>
#include <ranges>

#include "tests/cuda/state.h"

namespace stride0::stand_in {
namespace {

struct PoolProperties {
  int allocation_type;
  int handle_types;
  int location_type;
  int device;
};

CaptureMode capture_mode(int mode) {
  require(mode >= 0 && mode <= 2, InvalidValue, "no such capture mode");
  return static_cast<CaptureMode>(mode);
}

int copy_and_wait(uint64_t to, uint64_t from, uint64_t bytes, const char* entry) {
  return enter(
      [&] {
        copy(to, from, bytes, 0);
        synchronise(0);
      },
      entry);
}

template <typename T>
void fill(uint64_t to, T value, uint64_t count, Handle stream) {
  const int device = context_of(stream).device();
  if (count == 0) return;
  require(to % sizeof(T) == 0, InvalidValue, "a misaligned fill");
  memory().check_range(to, count * sizeof(T));
  submit(stream, Work::Kind::Fill, [=] {
    const Region region = memory().region_at(to, device);
    std::fill_n(reinterpret_cast<T*>(&region.contents[to - region.address]), count, value);
  });
}

void check_limits(const Launch& launch, const LoadedFunction& function) {
  constexpr Dimensions max_grid = {0x7fffffff, 65535, 65535};
  constexpr Dimensions max_block = {1024, 1024, 64};
  for (int axis = 0; axis < 3; ++axis) {
    require(launch.grid[axis] > 0 && launch.grid[axis] <= max_grid[axis], InvalidValue,
            "the grid's size is out of range");
    require(launch.block[axis] > 0 && launch.block[axis] <= max_block[axis], InvalidValue,
            "the block's size is out of range");
  }
  require(launch.block[0] * launch.block[1] * launch.block[2] <= launch.kernel->max_threads,
          InvalidValue, "more threads in a block than the kernel allows");
  if (launch.dynamic_shared_bytes > function.dynamic_shared_limit)
    fail(InvalidValue, std::to_string(launch.dynamic_shared_bytes) +
                           " bytes of dynamic shared memory, where the limit is " +
                           std::to_string(function.dynamic_shared_limit));
}

const char* describe(int result) {
  switch (result) {
    case Success: return "no error";
    case InvalidValue: return "invalid argument";
    case OutOfMemory: return "out of memory";
    case NotInitialised: return "the driver is not initialised";
    case InvalidDevice: return "invalid device ordinal";
    case InvalidContext: return "invalid device context";
    case NoCodeForTheDevice: return "no kernel image is available for the device";
    case NotSupported: return "operation not supported";
    case InvalidPtx: return "invalid PTX";
    case InvalidHandle: return "invalid resource handle";
    case IllegalState: return "not possible in the present state";
    case NotFound: return "named symbol not found";
    case IllegalAddress: return "an illegal memory access";
    case ContextIsDestroyed: return "context is destroyed";
    case MisalignedAddress: return "misaligned address";
    case LaunchFailed: return "a kernel failed";
    case CaptureUnsupported: return "not permitted when a stream is capturing";
    case CaptureInvalidated: return "an earlier error invalidated the capture";
    case CaptureImplicit: return "the legacy stream would depend on a capturing stream";
    case CaptureWrongThread: return "the capture began on another thread";
    default: return nullptr;
  }
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
#pragma GCC visibility push(default)
extern "C" {

int cuInit(unsigned flags) {
  const std::scoped_lock lock(driver().mutex);
  if (flags != 0) return InvalidValue;
  driver().is_initialised = true;
  return Success;
}

int cuDriverGetVersion(int* version) {
  *version = 12000;
  return Success;
}

int cuGetErrorString(int result, const char** text) {
  *text = describe(result);
  return *text != nullptr ? Success : InvalidValue;
}

int cuDeviceGetCount(int* count) {
  return enter([&] { *count = device_count; });
}

int cuDeviceGet(int* device, int ordinal) {
  return enter([&] { *device = primary_context(ordinal).device(); });
}

int cuDeviceGetName(char* name, int size, int device) {
  return enter([&] {
    primary_context(device);
    std::snprintf(name, size, "CUDA stand-in on the CPU");
  });
}

int cuDeviceGetAttribute(int* value, int attribute, int device) {
  return enter([&] {
    const auto& own = devices[primary_context(device).device()];
    const std::map<int, int> known = {
        {75, own.capability / 10}, {97, own.most_shared_bytes}, {115, own.has_pools}};
    require(known.contains(attribute), InvalidValue, "this attribute is not known");
    *value = known.at(attribute);
  });
}

int cuDevicePrimaryCtxRetain(Context** context, int device) {
  return enter([&] {
    *context = &primary_context(device);
    (*context)->retain();
  });
}

int cuDevicePrimaryCtxRelease_v2(int device) {
  return enter([&] {
    if (primary_context(device).release()) reset(primary_context(device));
  });
}

int cuDevicePrimaryCtxReset_v2(int device) {
  return enter([&] { reset(primary_context(device)); });
}

int cuCtxGetCurrent(Context** context) {
  return enter([&] { *context = top_context(); });
}

int cuCtxSetCurrent(Context* context) {
  return enter([&] {
    if (caller.depth > 0) --caller.depth;
    if (context != nullptr) push_context(context);
  });
}

int cuCtxPushCurrent_v2(Context* context) {
  return enter([&] { push_context(context); });
}

int cuCtxPopCurrent_v2(Context** context) {
  return enter([&] {
    require(caller.depth > 0, InvalidContext, "there is no context to pop");
    if (context != nullptr) *context = top_context();
    --caller.depth;
  });
}

int cuCtxGetDevice(int* device) {
  return enter([&] { *device = live(top_context()).device(); });
}

int cuCtxGetId(Context* context, uint64_t* id) {
  return enter([&] { *id = live(context != nullptr ? context : top_context()).id(); });
}

int cuCtxSynchronize() {
  return enter([] {
    current_context().synchronise();
    memory().trim_pools();
  });
}

int cuMemGetInfo_v2(uint64_t* free, uint64_t* total) {
  return enter([&] {
    *free = memory().free_bytes(current_context().device());
    *total = device_bytes;
  });
}

int cuMemAlloc_v2(uint64_t* address, uint64_t bytes) {
  return enter([&] { *address = allocate_now(Allocation::Kind::Device, bytes); });
}

int cuMemAllocManaged(uint64_t* address, uint64_t bytes, unsigned flags) {
  return enter([&] {
    require(flags == 1 || flags == 2, InvalidValue, "managed memory must be attached to something");
    *address = allocate_now(Allocation::Kind::Host, bytes);
  });
}

int cuMemAllocHost_v2(uint64_t* address, uint64_t bytes) {
  return enter([&] { *address = allocate_now(Allocation::Kind::Host, bytes); });
}

int cuMemFree_v2(uint64_t address) {
  return enter([&] { free_now(address); });
}

int cuMemFreeHost(uint64_t address) {
  return enter([&] { free_now(address); });
}

int cuMemPoolCreate(Handle* pool, const PoolProperties* properties) {
  return enter([&] {
    require(properties->allocation_type == 1 && properties->location_type == 1, InvalidValue,
            "a pool must be of pinned memory on a device");
    check_no_capture();
    require(devices[primary_context(properties->device).device()].has_pools, NotSupported);
    *pool = new_handle();
    memory().add_pool(*pool, primary_context(properties->device).device());
  });
}

int cuMemPoolSetAttribute(Handle pool, int attribute, const uint64_t* value) {
  return enter([&] {
    require(attribute == 4, InvalidValue, "only the release threshold is known");
    memory().pool(pool).release_threshold = *value;
  });
}

int cuMemAllocFromPoolAsync(uint64_t* address, uint64_t bytes, Handle pool, Handle stream) {
  return enter([&] { *address = allocate_in_order(bytes, memory().pool(pool), stream); });
}

int cuMemAllocAsync(uint64_t* address, uint64_t bytes, Handle stream) {
  return enter([&] {
    Pool& pool = *driver().default_pools[context_of(stream).device()];
    *address = allocate_in_order(bytes, pool, stream);
  });
}

int cuMemFreeAsync(uint64_t address, Handle stream) {
  return enter([&] {
    const bool is_captured = stream_of(stream).capture.has_value();
    if (!is_captured) check_no_capture();
    if (address == 0) return;
    require(!is_captured || memory().allocation(address).kind == Allocation::Kind::Graph,
            InvalidValue, "a capture can free only a graph's memory");
    memory().release(address);
    submit(stream, Work::Kind::Free, [=] { memory().destroy(address); });
  });
}

int cuMemcpyAsync(uint64_t to, uint64_t from, uint64_t bytes, Handle stream) {
  return enter([&] { copy(to, from, bytes, stream); });
}

int cuMemcpyDtoDAsync_v2(uint64_t to, uint64_t from, uint64_t bytes, Handle stream) {
  return enter([&] { copy(to, from, bytes, stream); });
}

int cuMemcpyHtoD_v2(uint64_t to, uint64_t from, uint64_t bytes) {
  return copy_and_wait(to, from, bytes, __func__);
}

int cuMemcpyDtoH_v2(uint64_t to, uint64_t from, uint64_t bytes) {
  return copy_and_wait(to, from, bytes, __func__);
}

int cuMemsetD8_v2(uint64_t to, uint8_t value, uint64_t count) {
  return enter([&] { fill(to, value, count, 0); });
}

int cuMemsetD32Async(uint64_t to, uint32_t value, uint64_t count, Handle stream) {
  return enter([&] { fill(to, value, count, stream); });
}

int cuStreamCreate(Handle* stream, unsigned flags) {
  return enter([&] {
    require(flags <= 1, InvalidValue, "no such flag");
    *stream = current_context().create_stream(flags == 0 ? Stream::Kind::Blocking
                                                         : Stream::Kind::NonBlocking);
  });
}

int cuStreamDestroy_v2(Handle stream) {
  return enter([&] { context_of(stream).destroy_stream(stream); });
}

int cuStreamSynchronize(Handle stream) {
  return enter([&] { synchronise(stream); });
}

int cuThreadExchangeStreamCaptureMode(int* mode) {
  return enter(
      [&] { *mode = static_cast<int>(std::exchange(caller.capture_mode, capture_mode(*mode))); });
}

int cuStreamBeginCapture_v2(Handle handle, int mode) {
  return enter([&] {
    Stream& stream = stream_of(handle);
    require(stream.kind != Stream::Kind::Legacy, CaptureUnsupported, "capturing the legacy stream");
    require(!stream.capture, IllegalState, "the stream is capturing already");
    stream.capture = Capture{capture_mode(mode)};
  });
}

int cuStreamIsCapturing(Handle handle, int* status) {
  return enter([&] {
    const Stream& stream = stream_of(handle);
    require(!context_of(handle).depends_on_capture(stream), CaptureImplicit);
    *status = !stream.capture ? 0 : stream.capture->is_invalidated ? 2 : 1;
  });
}

int cuStreamGetCaptureInfo_v2(Handle handle, int* status, uint64_t* id, Handle* graph,
                              const void* /*dependencies*/, size_t* /*count*/) {
  if (const int result = cuStreamIsCapturing(handle, status); result != Success || *status != 1)
    return result;
  return enter([&] { *id = *graph = stream_of(handle).capture.value().handle; });
}

int cuUserObjectCreate(Handle* object, void* data, void (*destroy)(void*), unsigned references,
                       unsigned flags) {
  return enter([&] {
    require(references == 1 && flags == 1, InvalidValue, "only one reference is known");
    *object = add(driver().user_objects, std::shared_ptr<void>(data, destroy));
  });
}

int cuGraphRetainUserObject(Handle graph, Handle object, unsigned count, unsigned flags) {
  return enter([&] {
    require(count == 1 && flags == 1, InvalidValue, "only moving the reference is known");
    Graph* const captured = current_context().captured_graph(graph);
    (captured != nullptr ? *captured : find(driver().graphs, graph))
        .objects.push_back(find(driver().user_objects, object));
    driver().user_objects.erase(object);
  });
}

int cuStreamEndCapture(Handle stream, Handle* graph) {
  return enter([&] {
    *graph = 0;
    std::optional<Capture> capture = std::exchange(stream_of(stream).capture, std::nullopt);
    require(capture.has_value(), IllegalState, "the stream is not capturing");
    require(capture->mode == CaptureMode::Relaxed || capture->thread == std::this_thread::get_id(),
            CaptureWrongThread, "the capture began on another thread");
    require(!capture->is_invalidated, CaptureInvalidated);
    driver().graphs[*graph = capture->handle] = std::move(capture->graph);
  });
}

int cuGraphGetNodes(Handle handle, const Work** nodes, size_t* count) {
  return enter([&] {
    const std::vector<Work>& graph = find(driver().graphs, handle).nodes;
    for (size_t i = 0; nodes != nullptr && i < *count; ++i)
      nodes[i] = i < graph.size() ? &graph[i] : nullptr;
    *count = nodes == nullptr ? graph.size() : std::min(*count, graph.size());
  });
}

int cuGraphNodeGetType(const Work* node, int* type) {
  return enter([&] { *type = static_cast<int>(node->kind); });
}

int cuGraphInstantiateWithFlags(Handle* executable, Handle graph, uint64_t /*flags*/) {
  return enter([&] {
    const Graph& own = find(driver().graphs, graph);
    require(std::ranges::count(own.nodes, Work::Kind::Allocate, &Work::kind) == 0 ||
                std::ranges::count(driver().graphs_of_instances | std::views::values, graph) == 0,
            NotSupported, "a graph that allocates can have only one instance");
    driver().graphs_of_instances[*executable = add(driver().graphs, own)] = graph;
  });
}

int cuGraphLaunch(Handle executable, Handle stream) {
  return enter([&] {
    const Graph& graph = find(driver().graphs, executable);
    for (const Work& work : graph.nodes)
      submit(stream, work.kind, [run = work.run, objects = graph.objects] { run(); });
  });
}

int cuGraphDestroy(Handle graph) {
  return enter([&] {
    require(driver().graphs.erase(graph) == 1, InvalidValue, "no such graph");
    driver().graphs_of_instances.erase(graph);
  });
}

int cuGraphExecDestroy(Handle executable) { return cuGraphDestroy(executable); }

int cuModuleLoadData(Handle* loaded, const char* ptx) {
  return enter([&] {
    const Context& context = current_context();
    check_no_capture();
    const auto code = std::make_shared<const Module>(parse(ptx, [&](std::span<const char> table) {
      const uint64_t address =
          memory().allocate(Allocation::Kind::Device, context.device(), table.size());
      std::ranges::copy(table, memory().contents_for_copy(address));
      return address;
    }));
    require(code->capability <= devices[context.device()].capability, NoCodeForTheDevice,
            "the module's target is newer than the device");
    *loaded = add(driver().modules, {context.id(), code});
  });
}

int cuModuleGetFunction(Handle* function, Handle handle, const char* name) {
  return enter([&] {
    current_context();
    LoadedModule& loaded = find(driver().modules, handle);
    require(loaded.code->kernels.contains(name), NotFound);
    const Kernel& kernel = loaded.code->kernels.at(name);
    Handle& known = loaded.functions[name];
    if (known == 0)
      known = add(driver().functions, {loaded.context_id, loaded.code, &kernel,
                                       default_shared_limit - kernel.shared_bytes});
    *function = known;
  });
}

int cuFuncGetAttribute(int* value, int attribute, Handle handle) {
  return enter([&] {
    require(attribute == 1 || attribute == 8, InvalidValue, "only shared memory is known");
    const LoadedFunction& function = find(driver().functions, handle);
    *value = static_cast<int>(attribute == 1 ? function.kernel->shared_bytes
                                             : function.dynamic_shared_limit);
  });
}

int cuFuncSetAttribute(Handle handle, int attribute, int value) {
  return enter([&] {
    LoadedFunction& function = find(driver().functions, handle);
    require(attribute == 8, InvalidValue, "only the limit of dynamic shared memory is known");
    require(value >= 0 && value + function.kernel->shared_bytes <=
                              devices[current_context().device()].most_shared_bytes,
            InvalidValue, "more shared memory than the device has");
    function.dynamic_shared_limit = value;
  });
}

int cuLaunchKernel(Handle handle, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                   Handle stream, void** arguments, void** extra) {
  return enter([&] {
    const Context& context = current_context();
    const LoadedFunction& function = find(driver().functions, handle);
    require(function.context_id == context.id() && &context_of(stream) == &context, InvalidHandle,
            "the function or the stream belongs to another context");
    const Kernel& kernel = *function.kernel;
    require(extra == nullptr && (arguments != nullptr || kernel.parameters.empty()), InvalidValue,
            "arguments must be given one by one");
    Launch launch{function.code,
                  &kernel,
                  context.device(),
                  {grid_x, grid_y, grid_z},
                  {block_x, block_y, block_z},
                  shared_bytes,
                  std::vector<char>(kernel.parameter_bytes)};
    check_limits(launch, function);
    for (const auto& [offset, bytes] : kernel.parameters)
      std::memcpy(&launch.parameters[offset], *arguments++, bytes);
    driver().launched.insert(function.code);
    submit(stream, Work::Kind::Kernel,
           [launch = std::move(launch)] { execute(launch, memory(), driver().counts); });
  });
}

/// Ours alone. `show` may be null, or gets the PTX of each kernel that was launched.
int standInTakeCounts(Counts* counts, void (*show)(const char* ptx)) {
  return enter([&] {
    *counts = std::exchange(driver().counts, {});
    for (const auto& code : std::exchange(driver().launched, {}))
      if (show != nullptr) show(code->text.c_str());
  });
}

}  // extern "C"
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)

}  // namespace stride0::stand_in
