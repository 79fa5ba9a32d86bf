// The functions of CUDA's driver that we call.
#pragma once

#include "runtime/gpu/device.h"

namespace stride0::runtime::cuda {

// From cuda.h.
constexpr int cuda_out_of_memory = 2;
constexpr int relaxed_capture = 2;
constexpr unsigned non_blocking_stream = 1;
constexpr int pool_release_threshold = 4;
constexpr int most_shared_bytes_of_a_block = 97;
constexpr int major_capability = 75;
constexpr int has_memory_pools = 115;
constexpr int static_shared_bytes = 1;
constexpr int most_dynamic_shared_bytes = 8;
constexpr unsigned destructor_without_waiting = 1;
constexpr unsigned moving_the_reference = 1;
struct PoolProperties {
  int allocation_type = 1;  // pinned
  int handle_types = 0;
  int location_type = 1;  // a device
  int device = 0;
  char unused[72] = {};
};

struct Driver {
  int (*init)(unsigned);
  int (*error_string)(int, const char**);
  int (*device_get)(int*, int);
  int (*device_name)(char*, int, int);
  int (*retain_primary_context)(void**, int);
  int (*current_context)(void**);
  int (*current_device)(int*);
  int (*context_id)(void*, uint64_t*);  // null before version 12
  int (*push_context)(void*);
  int (*pop_context)(void**);
  int (*create_pool)(void**, const PoolProperties*);
  int (*set_pool_attribute)(void*, int, const void*);
  int (*allocate)(char**, size_t, void*, void*);
  int (*allocate_for_good)(char**, size_t);
  int (*release)(char*, void*);
  int (*copy)(void*, const void*, size_t, void*);
  int (*fill)(void*, unsigned, size_t, void*);
  int (*create_stream)(void**, unsigned);
  int (*destroy_stream)(void*);
  int (*synchronise)(void*);
  int (*capture_status)(void*, int*);
  int (*exchange_capture_mode)(int*);
  int (*load_module)(void**, const void*);
  int (*get_function)(void**, void*, const char*);
  int (*launch)(void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void*,
                void**, void**);
  int (*device_attribute)(int*, int, int);
  int (*function_attribute)(int*, int, void*);
  int (*set_function_attribute)(void*, int, int);
  int (*release_for_good)(char*);
  // Null before version 11.3.
  int (*capture_info)(void*, int*, uint64_t*, void**, const void*, size_t*);
  int (*create_user_object)(void**, void*, void (*)(void*), unsigned, unsigned);
  int (*give_to_graph)(void*, void*, unsigned, unsigned);
};
extern Driver driver;

/// Loads it on first use. False, with the session's status set, if that fails.
bool start_driver(DeviceSession& session);
/// Whether the session is still good.
bool check(DeviceSession& session, int result, const char* doing);
bool is_capturing(DeviceSession& session);
/// 0 after a failure.
int device_attribute(DeviceSession& session, int attribute);

/// For what is done once and need not be recorded, so that a capture needs no warm-up.
class OutsideCapture {
 public:
  OutsideCapture() { driver.exchange_capture_mode(&mode_); }
  ~OutsideCapture() { driver.exchange_capture_mode(&mode_); }
  OutsideCapture(const OutsideCapture&) = delete;
  OutsideCapture& operator=(const OutsideCapture&) = delete;

 private:
  int mode_ = relaxed_capture;
};

}  // namespace stride0::runtime::cuda
