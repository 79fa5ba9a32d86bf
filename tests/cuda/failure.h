// The driver's result codes, and how they travel to its entry points.
#pragma once

#include <cstdint>
#include <string>
#include <utility>

namespace stride0::stand_in {

enum Result : uint16_t {
  Success = 0,
  InvalidValue = 1,
  OutOfMemory = 2,
  NotInitialised = 3,
  InvalidDevice = 101,
  InvalidContext = 201,
  NoCodeForTheDevice = 209,
  InvalidPtx = 218,
  InvalidHandle = 400,
  IllegalState = 401,
  NotFound = 500,
  IllegalAddress = 700,
  ContextIsDestroyed = 709,
  MisalignedAddress = 716,
  LaunchFailed = 719,
  NotSupported = 801,
  CaptureUnsupported = 900,
  CaptureInvalidated = 901,
  CaptureImplicit = 906,
  CaptureWrongThread = 908,
};

struct Failure {
  Result result;
  /// Printed, unless it is empty. Failures that a correct program can meet have none.
  std::string reason;
};

[[noreturn]] inline void fail(Result result, std::string reason = {}) {
  throw Failure{result, std::move(reason)};
}

inline void require(bool holds, Result result, const char* reason = "") {
  if (!holds) fail(result, reason);
}

}  // namespace stride0::stand_in
