// What can be told about text that MLIR cannot parse: its definitions, what they refer to, and the
// names of their ops. An op's printed form is its dialect's own, so one unknown op stops a parser.
#pragma once

#include <llvm/ADT/StringMap.h>

#include <string>
#include <vector>

namespace stride0 {

class Outline {
 public:
  struct Op {
    llvm::StringRef token;     // its name, in the text
    std::string target{};      // of a custom_call
    llvm::StringRef origin{};  // the text after its `loc`, to the end of the module
  };

  struct Mention {
    std::string name;
    int op;  // in whose text it is, or -1
  };

  /// A function, a global or an alias; or a piece of the text around these.
  struct Item {
    enum Kind : std::uint8_t { Surrounding, Function, Other };
    Kind kind;
    llvm::StringRef text;
    std::string name{};  // with its sigil, as in "@main" and "#map"
    bool is_public = true;
    std::vector<Op> ops{};
    std::vector<Mention> mentions{};
  };

  /// An item, and the op through which it is first reached: one of the item at `from`.
  struct Reached {
    const Item* item;
    size_t from;
    const Op* through;  // null for a root
  };

  /// The text must outlive the outline. If its brackets do not balance, it has no items.
  explicit Outline(llvm::StringRef text);

  [[nodiscard]] const std::vector<Item>& items() const { return items_; }
  /// The function, what surrounds it, and all that these mention, directly or not.
  [[nodiscard]] std::vector<Reached> reach(llvm::StringRef function) const;
  /// The text with blanks in place of every other item, so that lines and columns stay.
  [[nodiscard]] std::string keeping(const std::vector<Reached>& reached) const;
  /// "model.py:12", or empty.
  [[nodiscard]] std::string origin_of(const Op& op) const;

 private:
  llvm::StringRef text_;
  std::vector<Item> items_;
  llvm::StringMap<std::vector<size_t>> definitions_;  // of each name, among the items
};

}  // namespace stride0
