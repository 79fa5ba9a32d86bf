#include "importer/dialects/bytecode_names.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/bit.h>
#include <mlir/Bytecode/Encoding.h>

namespace stride0 {
namespace {

namespace format = mlir::bytecode;

/// Gives zeros once the bytes are used up.
struct Cursor {
  llvm::StringRef rest;

  llvm::StringRef take(std::uint64_t count) {
    const llvm::StringRef bytes = rest.take_front(count);
    rest = rest.drop_front(bytes.size());
    return bytes;
  }

  std::uint64_t little_endian(int count) {
    std::uint64_t value = 0;
    for (const unsigned char byte : llvm::reverse(take(count))) value = value << 8 | byte;
    return value;
  }

  /// The first byte's trailing zeros count the bytes that follow.
  std::uint64_t number() {
    const auto first = static_cast<std::uint8_t>(little_endian(1));
    const int more = llvm::countr_zero(first);
    return more == 8 ? little_endian(8) : (little_endian(more) << 8 | first) >> (more + 1);
  }

  /// The length of a list, each of whose entries takes at least a byte.
  std::uint64_t length() {
    const std::uint64_t claimed = number();
    return std::min<std::uint64_t>(claimed, rest.size());
  }

  std::pair<std::uint64_t, Cursor> section(const char* file) {
    constexpr std::uint64_t is_aligned = 0x80;
    const std::uint64_t tag = little_endian(1);
    const std::uint64_t size = number();
    if (const std::uint64_t alignment = (tag & is_aligned) != 0 ? number() : 0)
      take((alignment - (rest.data() - file) % alignment) % alignment);
    return {tag & ~is_aligned, {take(size)}};
  }
};

std::vector<llvm::StringRef> read_strings(Cursor section) {
  std::vector<std::uint64_t> sizes(section.length());
  for (std::uint64_t& size : llvm::reverse(sizes)) size = section.number();
  std::vector<llvm::StringRef> strings;
  strings.reserve(sizes.size());
  for (const std::uint64_t size : sizes) strings.push_back(section.take(size).rtrim('\0'));
  return strings;
}

llvm::StringRef entry(const std::vector<llvm::StringRef>& table, std::uint64_t index) {
  return index < table.size() ? table[index] : "";
}

}  // namespace

std::vector<std::string> ops_with_own_encoding(llvm::StringRef bytecode) {
  Cursor file{bytecode.substr(std::size("ML\xEFR") - 1)};
  if (file.number() < format::kNativePropertiesEncoding) return {};
  file.rest = file.rest.split('\0').second;  // after the producer's name
  std::vector<llvm::StringRef> strings;
  Cursor names;
  while (!file.rest.empty()) {
    const auto [id, section] = file.section(std::to_address(bytecode.begin()));
    if (id == format::Section::kString) strings = read_strings(section);
    if (id == format::Section::kDialect) names = section;
  }

  // The lowest bit of a name says that the dialect has a version, or that the op had a class.
  std::vector<llvm::StringRef> dialects(names.length());
  for (llvm::StringRef& dialect : dialects) {
    const std::uint64_t name = names.number();
    dialect = entry(strings, name >> 1);
    if ((name & 1) != 0) names.section(std::to_address(bytecode.begin()));
  }
  names.number();  // of all ops
  std::vector<std::string> ops;
  while (!names.rest.empty()) {
    const llvm::StringRef dialect = entry(dialects, names.number());
    for (std::uint64_t left = names.length(); left > 0; --left)
      if (const std::uint64_t name = names.number(); (name & 1) != 0)
        ops.push_back((dialect + "." + entry(strings, name >> 1)).str());
  }
  return ops;
}

}  // namespace stride0
