#include "importer/text/booleans.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/MathExtras.h>

#include "importer/text/tokens.h"

namespace stride0 {
namespace {

/// The number of elements in `> : tensor<4x8xi1>`; 0 for any other text.
std::uint64_t count_booleans(llvm::StringRef text) {
  for (const char* const expected : {">", ":", "tensor", "<"})
    if (take_token(text) != expected) return 0;
  llvm::StringRef type = take_token(text);
  std::uint64_t count = 1;
  for (std::uint64_t extent = 0; !type.consumeInteger(10, extent) && type.consume_front("x");)
    count = llvm::SaturatingMultiply(count, extent);
  return type == "i1" ? count : 0;
}

}  // namespace

void pack_booleans(std::string& text) {
  llvm::StringRef rest = text;
  while (!rest.empty()) {
    const llvm::StringRef token = take_token(rest);
    llvm::StringRef digits = token;
    if (!digits.consume_front("\"0x") || !digits.consume_back("\"")) continue;
    const std::uint64_t count = count_booleans(rest);
    std::string bytes;
    if (count < 2 || count != digits.size() / 2 || !llvm::tryGetFromHex(digits, bytes)) continue;
    std::vector<std::uint8_t> bits((count + 7) / 8);
    for (size_t i = 0; i < count; ++i) bits[i / 8] |= (bytes[i] != 0 ? 1 : 0) << i % 8;
    std::string packed = "\"0x" + llvm::toHex(bits) + '"';
    packed.resize(token.size(), ' ');
    std::ranges::copy(packed, text.begin() + (token.data() - text.data()));
  }
}

}  // namespace stride0
