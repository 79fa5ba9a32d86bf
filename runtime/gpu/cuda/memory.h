// The scratch memory of a call on a CUDA device.
#pragma once

#include "runtime/gpu/device.h"

namespace stride0::runtime::cuda {

char* allocate(DeviceSession& session, size_t bytes);
void release(DeviceSession& session, char* memory);

}  // namespace stride0::runtime::cuda
