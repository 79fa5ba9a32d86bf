// The speed limit of a kernel that is bound by memory: a loop that only reads and writes as much.
#pragma once

#include "graph/ir/tensor.h"

namespace stride0 {

class StreamingLoop {
 public:
  StreamingLoop(int64_t read_bytes, int64_t written_bytes);

  struct Manner {
    bool threaded;
    bool around_caches;
  };
  /// The limit is the fastest of these.
  static constexpr Manner manners[] = {{false, false}, {true, false}, {true, true}};

  void run(Manner manner) const;

 private:
  Tensor source_;
  Tensor target_;
};

}  // namespace stride0
