#include "tests/cuda/execute.h"

#include <bit>
#include <cfenv>

#include "tests/cuda/access.h"
#include "tests/cuda/statement.h"

namespace stride0::stand_in {
namespace {

using Wait = Thread::Wait;

enum ShuffleMode : uint8_t { Up, Down, Butterfly, Indexed };
enum ShuffleOperand : uint8_t { Received, InRange, Sent, Selector, Bounds, Members };

template <Wait reason>
void stop(Thread& thread, const Instruction& /*self*/) {
  thread.wait = reason;
}

void branch(Thread& thread, const Instruction& self) {
  thread.next = &self + thread.read<int64_t>(self.operands[0]) + thread.read<int>(self.operands[1]);
}

void call(Thread& thread, const Instruction& self) {
  thread.write(self.operands[1], std::bit_cast<uint64_t>(thread.next));
  thread.next = &self + thread.read<int64_t>(self.operands[0]);
}

void return_to_caller(Thread& thread, const Instruction& self) {
  thread.next = std::bit_cast<const Instruction*>(thread.read<uint64_t>(self.operands[0]));
}

const Instruction& stopped_at(const Thread& thread) { return thread.next[-1]; }

uint32_t shuffle_operand(const Thread& thread, ShuffleOperand operand) {
  return thread.read<uint32_t>(stopped_at(thread).operands[operand]);
}

/// The lane that `lane` reads, or -1 if that is out of range.
int source_lane(const Thread& thread, int lane) {
  const int selector = shuffle_operand(thread, Selector) & 31;
  const int bounds = shuffle_operand(thread, Bounds) & 0x1f1f;
  const int segment = bounds >> 8;
  const int limit = (lane & segment) | (bounds & 31 & ~segment);
  const int mode = stopped_at(thread).detail;
  if (mode == Up) return lane - selector >= limit ? lane - selector : -1;
  const int source = mode == Down        ? lane + selector
                     : mode == Butterfly ? lane ^ selector
                                         : (lane & segment) | (selector & ~segment);
  return source <= limit ? source : -1;
}

/// Completes the shuffle at which `leader` waits, if all its live members have arrived.
bool try_shuffle(std::span<Thread> warp, const Thread& leader) {
  const uint32_t members = shuffle_operand(leader, Members);
  require((members >> leader.index % warp_size & 1) != 0, LaunchFailed,
          "a thread is not in the mask of its own shuffle");
  std::array<uint32_t, warp_size> sent;
  sent.fill(0x7b5d3c1e);  // what an absent lane sends is undefined
  uint32_t arrived = 0;
  for (size_t lane = 0; lane < warp.size(); ++lane) {
    const Thread& thread = warp[lane];
    if ((members >> lane & 1) == 0 || thread.wait == Wait::Exited) continue;
    if (thread.wait != Wait::Shuffle || shuffle_operand(thread, Members) != members ||
        stopped_at(thread).detail != stopped_at(leader).detail)
      return false;
    sent[lane] = shuffle_operand(thread, Sent);
    arrived |= 1U << lane;
  }
  for (; arrived != 0; arrived &= arrived - 1) {
    const int lane = std::countr_zero(arrived);
    Thread& thread = warp[lane];
    const int source = source_lane(thread, lane);
    thread.write(stopped_at(thread).operands[Received], sent[source < 0 ? lane : source]);
    thread.write(stopped_at(thread).operands[InRange], source >= 0);
    thread.wait = Wait::Nothing;
  }
  return true;
}

/// Kernels round to nearest and keep subnormals, whatever the calling thread does.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment() {
    std::fegetenv(&callers_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatEnvironment() { std::fesetenv(&callers_); }

 private:
  std::fenv_t callers_;
};

Dimensions unflatten(uint64_t index, const Dimensions& size) {
  return {static_cast<uint32_t>(index % size[0]), static_cast<uint32_t>(index / size[0] % size[1]),
          static_cast<uint32_t>(index / size[0] / size[1])};
}

class Grid {
 public:
  Grid(const Launch& launch, Memory& memory, Counts& counts)
      : launch_(launch),
        counts_(counts),
        memory_(launch, memory, counts),
        threads_(launch.block[0] * launch.block[1] * launch.block[2]) {
    for (size_t i = 0; i < threads_.size(); ++i) positions_.push_back(unflatten(i, launch.block));
  }

  void run() {
    const Dimensions& grid = launch_.grid;
    // Backwards, so that a kernel which relies on the order of blocks goes wrong.
    for (uint64_t left = uint64_t{grid[0]} * grid[1] * grid[2]; left > 0; --left) {
      block_ = unflatten(left - 1, grid);
      try {
        run_block();
      } catch (Failure& failure) {
        failure.reason += ", in " + launch_.kernel->name + " at line " +
                          std::to_string(stopped_at(*current_).line) + ", block " +
                          std::to_string(left - 1) + ", thread " + std::to_string(current_->index);
        throw;
      }
    }
  }

 private:
  struct Frame {
    std::vector<uint64_t> registers;
    std::vector<char> local;
  };

  void run_block() {
    memory_.start_block();
    size_t frames_in_use = 0;
    for (size_t i = 0; i < threads_.size(); ++i) {
      start(i, frames_in_use);
      resume(threads_[i]);
      // A thread that never waits leaves its frame to the next, which keeps it in the cache.
      if (threads_[i].wait != Wait::Exited) ++frames_in_use;
    }
    do {
      for (size_t first = 0; first < threads_.size() && frames_in_use > 0; first += warp_size)
        run_warp(warp_from(first));
    } while (pass_barrier());
    for (size_t first = 0; first < threads_.size(); first += warp_size)
      counts_.instructions +=
          warp_size * std::ranges::max(warp_from(first), {}, &Thread::instructions).instructions;
  }

  std::span<Thread> warp_from(size_t first) {
    return {&threads_[first], std::min<size_t>(warp_size, threads_.size() - first)};
  }

  void start(size_t index, size_t frame_index) {
    if (frame_index == frames_.size()) {
      Frame& frame = frames_.emplace_back();
      frame.registers.resize(launch_.code->registers, 0x7b5d3c1e7b5d3c1f);
      frame.registers[Zero] = 0;
      frame.registers[DynamicShared] = launch_.dynamic_shared_offset();
      frame.registers[DynamicSharedSize] = launch_.dynamic_shared_bytes;
      std::ranges::copy(launch_.block, &frame.registers[BlockSize]);
      std::ranges::copy(launch_.grid, &frame.registers[GridSize]);
      frame.local.resize(launch_.code->local_bytes);
      fill_with_garbage(frame.local);
    }
    Frame& frame = frames_[frame_index];
    frame.registers[Lane] = index % warp_size;
    std::ranges::copy(positions_[index], &frame.registers[ThreadIndex]);
    std::ranges::copy(block_, &frame.registers[BlockIndex]);
    threads_[index] = {.registers = frame.registers.data(),
                       .next = &launch_.code->code[launch_.kernel->entry],
                       .index = static_cast<uint16_t>(index),
                       .local = frame.local,
                       .memory = &memory_};
  }

  void resume(Thread& thread) {
    current_ = &thread;
    while (thread.wait == Wait::Nothing) {
      const Instruction& instruction = *thread.next++;
      thread.instructions += instruction.weight;
      if (((thread.registers[instruction.guard] & 1) != 0) == instruction.runs_if)
        instruction.run(thread, instruction);
    }
  }

  /// Until all its threads have exited or reached a barrier.
  void run_warp(std::span<Thread> warp) {
    for (bool progressed = true; progressed;) {
      progressed = false;
      for (Thread& thread : warp) resume(thread);
      for (const Thread& thread : warp) {
        current_ = &thread;
        if (thread.wait == Wait::Shuffle && try_shuffle(warp, thread)) progressed = true;
      }
      progressed |= pass_warp_barrier(warp);
    }
    for (const Thread& thread : warp) {
      current_ = &thread;
      require(thread.wait != Wait::Shuffle, LaunchFailed,
              "a shuffle that some threads of its mask never reach");
      require(thread.wait != Wait::WarpBarrier, LaunchFailed,
              "a barrier that some threads of a warp never reach");
    }
  }

  bool pass_warp_barrier(std::span<Thread> warp) {
    if (std::ranges::count(warp, Wait::WarpBarrier, &Thread::wait) < std::ssize(warp)) return false;
    for (Thread& thread : warp) thread.wait = Wait::Nothing;
    memory_.races().pass_warp_barrier(warp[0].index / warp_size);
    return true;
  }

  /// False when all threads have exited.
  bool pass_barrier() {
    const Instruction* barrier = nullptr;
    for (Thread& thread : threads_) {
      if (thread.wait == Wait::Exited) continue;
      current_ = &thread;
      const Instruction& own = stopped_at(thread);
      if (barrier == nullptr) barrier = &own;
      const bool may_differ = own.detail == 0 && barrier->detail == 0 &&
                              own.operands[0].constant == barrier->operands[0].constant;
      require(&own == barrier || may_differ, LaunchFailed,
              "a barrier that some threads never reach");
      thread.wait = Wait::Nothing;
    }
    memory_.races().pass_barrier();
    return barrier != nullptr;
  }

  const Launch& launch_;
  Counts& counts_;
  BlockMemory memory_;
  std::vector<Thread> threads_;
  std::vector<Dimensions> positions_;
  std::vector<Frame> frames_;
  Dimensions block_{};
  const Thread* current_ = nullptr;
};

}  // namespace

void decode_control(Statement& s) {
  if (s.name == "bra" || s.name == "brx" || s.name == "ret") s.take("uni");
  if (s.name == "bra") s.runs(1, branch);
  if (s.name == "brx" && s.take("idx")) s.runs(2, branch);
  if (s.name == "call") s.runs(2, call);
  if (s.name == "ret") s.runs(1, return_to_caller);
  if (s.name == "exit") s.runs(0, stop<Wait::Exited>);
  if (s.name == "trap")
    s.runs(0, [](Thread&, const Instruction&) { fail(LaunchFailed, "a trap"); });
  if (s.name == "bar" && s.take("warp")) {
    // Only for whole warps.
    if (s.take("sync") && static_cast<int>(s.operands.at(0).constant) == -1)
      s.runs(1, stop<Wait::WarpBarrier>);
  } else if ((s.name == "bar" || s.name == "barrier") && s.take("sync")) {
    // At an aligned barrier, all threads must be at the same instruction.
    s.instruction.detail = s.name == "bar" || s.take("aligned") ? 1 : 0;
    s.runs(1, stop<Wait::Barrier>);
  }
  if (s.name == "shfl" && s.take("sync") && s.take("b32") && !s.operands.empty()) {
    s.instruction.detail = s.take_one_of({"up", "down", "bfly", "idx"});
    if (!s.has_several_results) s.operands.insert(s.operands.begin() + InRange, {Discarded});
    if (s.instruction.detail >= 0) s.runs(6, stop<Wait::Shuffle>);
  }
}

void execute(const Launch& launch, Memory& memory, Counts& counts) {
  const DefaultFloatEnvironment environment;
  Grid(launch, memory, counts).run();
}

}  // namespace stride0::stand_in
