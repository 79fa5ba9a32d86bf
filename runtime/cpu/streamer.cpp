#include "runtime/cpu/streamer.h"

namespace stride0::runtime {

using std::int64_t;

char* Streamer::whole_memory() {
  drain();
  half_ = 0;
  return free_half();
}

char* Streamer::free_half() {
  if (!lease_) lease_.emplace();
  return lease_->memory().data() + half_ * (BlockLease::bytes / 2);
}

void Streamer::drain() {
  for (int64_t i = queue_.taken; i < count_; ++i)
    stream_out(transfers_[i].to, transfers_[i].from, transfer_bytes);
  if (rest_bytes_ != 0) stream_out(rest_.to, rest_.from, rest_bytes_);
  queue_.count = count_ = rest_bytes_ = 0;
}

void Streamer::turn() {
  drain();
  half_ ^= 1;
}

void Streamer::add(char* target, const char* block, int64_t bytes) {
  if (rest_bytes_ != 0) stream_out(rest_.to, rest_.from, rest_bytes_);
  int64_t done = std::min<int64_t>(-reinterpret_cast<std::uintptr_t>(target) % 64, bytes);
  if (done != 0) stream_out(target, block, done);
  for (; done + transfer_bytes <= bytes; done += transfer_bytes)
    transfers_[count_++] = {block + done, target + done};
  rest_ = {block + done, target + done};
  rest_bytes_ = bytes - done;
}

void Streamer::add(char* target, const char* block, const Box& box) {
  int64_t bytes = box.bytes;
  for (int axis = 0; axis + 1 < box.rank; ++axis) bytes *= box.extents[axis];
  const int last = box.rank - 1;
  if (box.is_compact()) return add(target, block, bytes * box.extents[last]);
  for (int64_t i = 0; i < box.extents[last]; ++i)
    add(target + i * box.strides[last], block + i * bytes,
        Box{last, box.extents, box.strides, box.bytes});
}

void Streamer::start() { queue_.restart(transfers_, count_); }

void Streamer::finish() {
  drain();
  finish_streaming();
}

}  // namespace stride0::runtime
