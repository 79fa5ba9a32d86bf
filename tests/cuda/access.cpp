#include "tests/cuda/access.h"

#include <bit>

#include "tests/cuda/statement.h"

namespace stride0::stand_in {
namespace {

constexpr uint8_t reading = 1;
constexpr uint8_t writing = 2;
constexpr uint64_t sector_bytes = 32;
/// Races in a larger allocation go unseen.
constexpr size_t most_followed_bytes = 256 << 10;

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

/// `detail` picks the result.
template <typename T>
void change_atomically(Thread& thread, const Instruction& self) {
  char* const place =
      thread.memory->change(thread, self.space, thread.read<uint64_t>(self.operands[1]), sizeof(T));
  T old;
  std::memcpy(&old, place, sizeof old);
  const T given = thread.read<T>(self.operands[2]);
  const T results[] = {static_cast<T>(static_cast<uint64_t>(old) + given),
                       std::min(old, given),
                       std::max(old, given),
                       old & given,
                       old | given,
                       old ^ given};
  std::memcpy(place, &results[self.detail], sizeof old);
  thread.write(self.operands[0], old);
}

void decode_atomic(Statement& s) {
  s.take("relaxed");
  s.take_one_of({"cta", "gpu", "sys"});
  s.instruction.space = take_space(s);
  s.instruction.detail = s.take_one_of({"add", "min", "max", "and", "or", "xor"});
  if (s.name == "red") s.operands.insert(s.operands.begin(), {Discarded});
  s.with_integer_type([&]<typename T>(T) {
    if constexpr (sizeof(T) >= 4)
      if (s.instruction.detail >= 0) s.runs(3, change_atomically<T>);
  });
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

BlockMemory::BlockMemory(const Launch& launch, Memory& memory, Counts& counts)
    : launch_(launch),
      memory_(memory),
      counts_(counts),
      parameters_(launch.parameters),
      shared_(launch.dynamic_shared_bytes == 0
                  ? launch.kernel->shared_bytes
                  : launch.dynamic_shared_offset() + launch.dynamic_shared_bytes) {}

void BlockMemory::start_block() {
  fill_with_garbage(shared_);
  shared_touches_.assign(shared_.size(), {});
  races_.start_block();
}

BlockMemory::Place BlockMemory::global(uint64_t address, size_t bytes, uint8_t use) {
  auto region = std::ranges::find_if(regions_, [&](const Region& known) {
    return address - known.address < known.contents.size();
  });
  if (region == regions_.end()) {
    region = regions_.insert(region, {memory_.region_at(address, launch_.device)});
    const size_t size = region->contents.size();
    region->sectors.resize(size / sector_bytes + 1);
    region->touches.resize(size <= most_followed_bytes ? size : 0);
  }
  const uint64_t offset = address - region->address;
  char* const found = within(region->contents, offset, bytes, "an access out of bounds");
  uint8_t& sector = region->sectors[offset / sector_bytes];
  if ((use & ~sector) != 0)
    counts_.moved_bytes += sector_bytes * std::popcount<uint8_t>(use & ~sector);
  sector |= use;
  (use == reading ? counts_.loaded_bytes : counts_.stored_bytes) += bytes;
  counts_.bytes_by_width[std::countr_zero(bytes)] += bytes;
  if (region->touches.empty()) return {found};
  return {found, {&region->touches[offset], bytes}};
}

BlockMemory::Place BlockMemory::locate(const Thread& thread, Space& space, uint64_t address,
                                       size_t bytes, uint8_t use) {
  check_alignment(address, bytes);
  if (space == Space::Generic) {
    if (address - shared_window < window_bytes)
      space = Space::Shared;
    else if (address - local_window < window_bytes)
      space = Space::Local;
    else
      space = address - parameter_window < window_bytes ? Space::Parameter : Space::Global;
  }
  if (space == Space::Global) return global(address, bytes, use);
  // The parameters of a function are in local memory.
  if (space == Space::Parameter && address < parameter_window) space = Space::Local;
  const uint32_t offset = address;
  if (space == Space::Shared)
    return {within(shared_, offset, bytes, "an access outside shared memory"),
            {&shared_touches_[offset], bytes}};
  if (space == Space::Local)
    return {within(thread.local, offset, bytes, "an access outside local memory")};
  return {within(parameters_, offset, bytes, "an access outside the parameters")};
}

void BlockMemory::load(const Thread& thread, Space space, uint64_t address, std::span<char> to) {
  const Place from = locate(thread, space, address, to.size(), reading);
  races_.read(thread.index, from.touches);
  std::memcpy(to.data(), from.bytes, to.size());
}

void BlockMemory::store(const Thread& thread, Space space, uint64_t address,
                        std::span<const char> from) {
  const Place to = locate(thread, space, address, from.size(), writing);
  require(space != Space::Parameter, IllegalAddress, "a store to a kernel's parameters");
  // Equal values give the same result in any order. So do the rows of a scan that nothing reads.
  races_.write(thread.index, to.touches,
               space == Space::Global || std::memcmp(to.bytes, from.data(), from.size()) == 0);
  std::memcpy(to.bytes, from.data(), from.size());
}

char* BlockMemory::change(const Thread& thread, Space space, uint64_t address, size_t bytes) {
  return locate(thread, space, address, bytes, reading | writing).bytes;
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
  if (s.name == "atom" || s.name == "red") decode_atomic(s);
  if (s.name == "prefetch" && s.take("global") && s.take("L2"))
    s.runs(1, [](Thread&, const Instruction&) {});
  if (s.name == "ld" || s.name == "ldu" || s.name == "st")
    s.with_storage_type([&]<typename T>(T) { decode_transfer<T>(s); });
}

}  // namespace stride0::stand_in
