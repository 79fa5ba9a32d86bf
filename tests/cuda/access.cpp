#include "tests/cuda/access.h"

#include "tests/cuda/statement.h"

namespace stride0::stand_in {
namespace {

char* within(std::span<char> contents, uint64_t offset, size_t bytes, const char* otherwise) {
  require(offset < contents.size() && bytes <= contents.size() - offset, IllegalAddress, otherwise);
  return &contents[offset];
}

void check_alignment(uint64_t address, size_t bytes) {
  if ((address & (bytes - 1)) != 0)
    fail(MisalignedAddress, "a misaligned access of " + std::to_string(bytes) + " bytes");
}

template <typename T, int lanes>
void load(Thread& thread, const Instruction& self) {
  T values[lanes];
  thread.memory->load(thread, self.space, thread.read<uint64_t>(self.operands[lanes]),
                      {reinterpret_cast<char*>(values), sizeof values});
  for (int i = 0; i < lanes; ++i) thread.write(self.operands[i], values[i]);
}

template <typename T, int lanes>
void store(Thread& thread, const Instruction& self) {
  T values[lanes];
  for (int i = 0; i < lanes; ++i) values[i] = thread.read<T>(self.operands[i + 1]);
  thread.memory->store(thread, self.space, thread.read<uint64_t>(self.operands[0]),
                       {reinterpret_cast<const char*>(values), sizeof values});
}

Space take_space(Statement& s) {
  if (s.take("global") || s.take("const")) return Space::Global;
  if (s.take("shared")) return Space::Shared;
  if (s.take("local")) return Space::Local;
  return s.take("param") ? Space::Parameter : Space::Generic;
}

template <typename T>
void decode_transfer(Statement& s) {
  const bool loads = s.name != "st";
  s.instruction.space = take_space(s);
  if (loads && s.instruction.space == Space::Global) s.take("nc");
  s.take_one_of({"volatile", "ca", "cg", "cs", "lu", "cv", "wb", "wt"});
  s.take_one_of({"L1::evict_normal", "L1::evict_unchanged", "L1::evict_first", "L1::evict_last",
                 "L1::no_allocate"});
  s.take_one_of({"L2::64B", "L2::128B", "L2::256B"});
  if (s.take("v2"))
    s.runs(3, loads ? load<T, 2> : store<T, 2>);
  else if (sizeof(T) < 8 && s.take("v4"))
    s.runs(5, loads ? load<T, 4> : store<T, 4>);
  else
    s.runs(2, loads ? load<T, 1> : store<T, 1>);
}

void decode_address_conversion(Statement& s) {
  const bool to_space = s.take("to");
  const Space space = take_space(s);
  if (space == Space::Generic || !s.take("u64")) return;
  const uint64_t window = space == Space::Shared  ? shared_window
                          : space == Space::Local ? local_window
                                                  : 0;
  s.append_constant(to_space ? -window : window);
  s.computes([](uint64_t address, uint64_t offset) { return address + offset; });
}

}  // namespace

BlockMemory::BlockMemory(const Launch& launch, Memory& memory)
    : launch_(launch),
      memory_(memory),
      parameters_(launch.parameters),
      shared_(launch.dynamic_shared_bytes == 0
                  ? launch.kernel->shared_bytes
                  : launch.dynamic_shared_offset() + launch.dynamic_shared_bytes),
      touches_(shared_.size()) {}

void BlockMemory::start_block() {
  fill_with_garbage(shared_);
  pass_barrier();
}

char* BlockMemory::global(uint64_t address, size_t bytes) {
  auto region = std::ranges::find_if(regions_, [&](const Region& known) {
    return address - known.address < known.contents.size();
  });
  if (region == regions_.end())
    region = regions_.insert(region, memory_.region_at(address, launch_.device));
  return within(region->contents, address - region->address, bytes, "an access out of bounds");
}

char* BlockMemory::locate(const Thread& thread, Space& space, uint64_t address, size_t bytes) {
  check_alignment(address, bytes);
  if (space == Space::Generic) {
    if (address - shared_window < window_bytes)
      space = Space::Shared;
    else if (address - local_window < window_bytes)
      space = Space::Local;
    else
      space = address - parameter_window < window_bytes ? Space::Parameter : Space::Global;
  }
  if (space == Space::Global) return global(address, bytes);
  // The parameters of a function are in local memory.
  if (space == Space::Parameter && address < parameter_window) space = Space::Local;
  const uint32_t offset = address;
  if (space == Space::Shared)
    return within(shared_, offset, bytes, "an access outside shared memory");
  if (space == Space::Local)
    return within(thread.local, offset, bytes, "an access outside local memory");
  return within(parameters_, offset, bytes, "an access outside the parameters");
}

BlockMemory::Touches& BlockMemory::touches(const char* byte) {
  Touches& found = touches_[byte - shared_.data()];
  if (found.phase != phase_) found = {phase_};
  return found;
}

void BlockMemory::load(const Thread& thread, Space space, uint64_t address, std::span<char> to) {
  const char* const from = locate(thread, space, address, to.size());
  for (size_t i = 0; space == Space::Shared && i < to.size(); ++i) {
    Touches& byte = touches(from + i);
    if (byte.writer == thread.index) continue;
    require(byte.writer == Touches::nobody, LaunchFailed,
            "a race: reading shared memory that another thread wrote since the last barrier");
    const bool is_alone = byte.reader == Touches::nobody || byte.reader == thread.index;
    byte.reader = is_alone ? thread.index : Touches::several;
  }
  std::memcpy(to.data(), from, to.size());
}

void BlockMemory::store(const Thread& thread, Space space, uint64_t address,
                        std::span<const char> from) {
  char* const to = locate(thread, space, address, from.size());
  require(space != Space::Parameter, IllegalAddress, "a store to a kernel's parameters");
  for (size_t i = 0; space == Space::Shared && i < from.size(); ++i) {
    Touches& byte = touches(to + i);
    require(byte.reader == Touches::nobody || byte.reader == thread.index, LaunchFailed,
            "a race: writing shared memory that another thread read since the last barrier");
    // Equal values give the same result in any order.
    require(byte.writer == Touches::nobody || byte.writer == thread.index || to[i] == from[i],
            LaunchFailed, "a race: two threads write different values to shared memory");
    byte.writer = thread.index;
  }
  std::memcpy(to, from.data(), from.size());
}

void copy_local(Thread& thread, const Instruction& self) {
  const auto bytes = thread.read<uint32_t>(self.operands[2]);
  const auto place = [&](const Operand& at) {
    return within(thread.local, at.constant, bytes, "a call's parameter has the wrong size");
  };
  std::memmove(place(self.operands[0]), place(self.operands[1]), bytes);
}

void decode_access(Statement& s) {
  if (s.name == "cvta") decode_address_conversion(s);
  if (s.name == "ld" || s.name == "ldu" || s.name == "st")
    s.with_storage_type([&]<typename T>(T) { decode_transfer<T>(s); });
}

}  // namespace stride0::stand_in
