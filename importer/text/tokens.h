// A rough lexer, for what must be known about MLIR text without the help of MLIR's parser.
#pragma once

#include <llvm/ADT/StringRef.h>

#include <string>

namespace stride0 {

/// Takes the next token off the text: a string, a word or a number with its sigil, `->`, or else
/// one character. Empty at the end.
llvm::StringRef take_token(llvm::StringRef& text);
inline llvm::StringRef peek_token(llvm::StringRef text) { return take_token(text); }

inline bool opens_bracket(llvm::StringRef token) {
  return token.size() == 1 && llvm::StringRef("([{<").contains(token[0]);
}
inline bool closes_bracket(llvm::StringRef token) {
  return token.size() == 1 && llvm::StringRef(")]}>").contains(token[0]);
}

/// What a string stands for. Any other token is returned as it is.
std::string unquoted(llvm::StringRef token);

}  // namespace stride0
