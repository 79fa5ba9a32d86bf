#include "importer/text/tokens.h"

#include <llvm/ADT/StringExtras.h>

namespace stride0 {
namespace {

bool is_word_character(char c) { return llvm::isAlnum(c) || c == '_' || c == '$' || c == '.'; }

/// An unclosed string ends with its line.
size_t string_length(llvm::StringRef text) {
  size_t at = 1;
  while (at < text.size() && text[at] != '"' && text[at] != '\n') at += text[at] == '\\' ? 2 : 1;
  return at + 1;
}

size_t token_length(llvm::StringRef text) {
  if (text.starts_with("->")) return 2;
  const size_t sigil = !text.empty() && llvm::StringRef("@#!%^").contains(text[0]) ? 1 : 0;
  text = text.drop_front(sigil);
  if (text.starts_with('"')) return sigil + string_length(text);
  return std::max<size_t>(sigil + text.take_while(is_word_character).size(), 1);
}

}  // namespace

llvm::StringRef take_token(llvm::StringRef& text) {
  for (text = text.ltrim(); text.starts_with("//"); text = text.ltrim())
    text = text.substr(text.find('\n'));
  const llvm::StringRef token = text.take_front(token_length(text));
  text = text.drop_front(token.size());
  return token;
}

std::string unquoted(llvm::StringRef token) {
  if (!token.consume_front("\"")) return token.str();
  token.consume_back("\"");
  std::string text;
  for (size_t at = 0; at < token.size(); ++at) {
    unsigned char byte = token[at];
    if (byte == '\\' && at + 1 < token.size()) {
      const bool is_hexadecimal = !token.substr(at + 1, 2).getAsInteger(16, byte);
      at += is_hexadecimal ? 2 : 1;
      if (!is_hexadecimal) byte = token[at];
    }
    text += static_cast<char>(byte);
  }
  return text;
}

}  // namespace stride0
