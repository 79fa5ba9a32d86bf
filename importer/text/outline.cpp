#include "importer/text/outline.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/ADT/StringSet.h>

#include "importer/text/tokens.h"
#include "support/text.h"

namespace stride0 {
namespace {

using Item = Outline::Item;

bool is_alias(llvm::StringRef token) {
  return token.size() > 1 && (token[0] == '#' || token[0] == '!') && !token.contains('.');
}

class ItemReader {
 public:
  explicit ItemReader(llvm::StringRef text) : rest_(text), items_{{Item::Surrounding, text}} {}

  std::vector<Item> read() {
    for (token_ = take_token(rest_); !token_.empty(); token_ = take_token(rest_)) {
      next_ = peek_token(rest_);
      if (!open_.back().holds_items || !starts_item()) read_inside_item();
      follow_brackets();
      before_ = token_;
    }
    return open_.size() == 1 ? std::move(items_) : std::vector<Item>{};
  }

 private:
  struct Bracket {
    char closing;
    bool holds_items;  // the file, or a module's body
    int op;            // the latest one here, or else around here
    bool has_own_op = false;
  };

  void start(Item::Kind kind) {
    const llvm::StringRef earlier = items_.back().text;
    items_.back().text = earlier.take_front(token_.data() - earlier.data());
    items_.push_back({kind, earlier.drop_front(items_.back().text.size())});
    in_module_header_ = false;
    for (Bracket& bracket : open_) bracket.op = -1;  // those were the earlier item's
  }

  /// `dialect.name`, or the same in quotes before a list of operands.
  [[nodiscard]] bool is_op_name() const {
    if (!token_.contains('.')) return false;
    return token_[0] == '"' ? next_ == "(" : llvm::isAlpha(token_[0]);
  }

  bool starts_item() {
    if (is_alias(token_) && next_ == "=") {
      start(Item::Other);
      items_.back().name = token_.str();
    } else if (token_ == "module" || unquoted(token_) == "builtin.module") {
      start(Item::Surrounding);
      in_module_header_ = true;
    } else if (token_ == "{" && rest_.starts_with("-#")) {
      start(Item::Surrounding);  // the file's resources
    } else if (token_ == "func" || is_op_name()) {
      const std::string name = unquoted(token_);
      start(name.starts_with("func") || name == "builtin.func" ? Item::Function : Item::Other);
    } else {
      return false;
    }
    return true;
  }

  /// For `key = "value"`.
  [[nodiscard]] std::string assigned_string() const {
    llvm::StringRef rest = rest_;
    return take_token(rest) == "=" ? unquoted(take_token(rest)) : "";
  }

  void read_inside_item() {
    Item& item = items_.back();
    Bracket& bracket = open_.back();
    if (is_alias(token_)) item.mentions.push_back({token_.str(), bracket.op});
    if (item.kind == Item::Surrounding) return;
    if (token_[0] == '@') {
      const std::string name = "@" + unquoted(token_.drop_front());
      if (item.name.empty() && bracket.holds_items)
        item.name = name;
      else
        item.mentions.push_back({name, bracket.op});
    }
    if (item.name.empty() && (token_ == "private" || token_ == "nested")) item.is_public = false;
    if (item.kind == Item::Function) read_function(item, bracket);
  }

  void read_function(Item& item, Bracket& bracket) const {
    // The generic form has a function's name before or after its body.
    if (bracket.op < 0 && token_ == "sym_name") item.name = "@" + assigned_string();
    if (bracket.op < 0 && token_ == "sym_visibility")
      item.is_public = assigned_string() == "public";
    const bool is_key = next_ == "=" || next_ == "," || next_ == "}";
    const bool is_operand = before_ == "applies" || before_.ends_with(".composite");
    const bool is_op = token_ == "call" || is_op_name();
    if (bracket.closing == '}' && is_op && !is_key && !is_operand) {
      bracket.op = static_cast<int>(item.ops.size());
      bracket.has_own_op = true;
      item.ops.push_back({token_});
      if (next_.starts_with('@')) item.ops.back().target = unquoted(next_.drop_front());
    }
    if (bracket.op < 0) return;
    Outline::Op& op = item.ops[bracket.op];
    if (token_ == "call_target_name") op.target = assigned_string();
    if (token_ == "loc" && bracket.has_own_op && op.origin.empty()) op.origin = rest_;
  }

  void follow_brackets() {
    if (opens_bracket(token_)) {
      const bool is_body = in_module_header_ && token_ == "{" &&
                           (open_.back().holds_items ? before_ != "attributes" : before_ == "(");
      if (is_body) in_module_header_ = false;
      const char closing = ")]}>"[llvm::StringRef("([{<").find(token_[0])];
      open_.push_back({closing, is_body, open_.back().op});
    } else if (token_ == "}") {
      // A brace also closes what is left open inside it, so that a mistake stays in its function.
      while (open_.back().closing != '}') open_.pop_back();
      if (open_.back().holds_items) start(Item::Surrounding);
      if (open_.size() > 1) open_.pop_back();
    } else if (closes_bracket(token_)) {
      // `<` and `>` may also compare.
      while (token_ != ">" && open_.back().closing == '>') open_.pop_back();
      if (open_.back().closing == token_[0]) open_.pop_back();
    }
  }

  llvm::StringRef before_;
  llvm::StringRef token_;
  llvm::StringRef next_;
  llvm::StringRef rest_;
  std::vector<Bracket> open_ = {{'}', true, -1}};
  std::vector<Item> items_;
  bool in_module_header_ = false;
};

}  // namespace

Outline::Outline(llvm::StringRef text) : text_(text), items_(ItemReader(text).read()) {
  for (const auto [index, item] : llvm::enumerate(items_)) definitions_[item.name].push_back(index);
}

std::vector<Outline::Reached> Outline::reach(llvm::StringRef function) const {
  const std::string name = "@" + function.str();
  std::vector<Reached> reached;
  for (const Item& item : items_)
    if (item.kind == Item::Surrounding || item.name == name) reached.push_back({&item, 0, nullptr});
  llvm::StringSet<> seen = {name};
  for (size_t from = 0; from < reached.size(); ++from) {
    const Item& item = *reached[from].item;
    for (const auto& [mentioned, op] : item.mentions)
      if (seen.insert(mentioned).second)
        for (const size_t index : definitions_.lookup(mentioned))
          reached.push_back({&items_[index], from, op < 0 ? nullptr : &item.ops[op]});
  }
  return reached;
}

std::string Outline::keeping(const std::vector<Reached>& reached) const {
  std::string text = text_.str();
  std::ranges::replace_if(text, [](char c) { return c != '\n'; }, ' ');
  for (const Reached& kept : reached)
    llvm::copy(kept.item->text, text.begin() + (kept.item->text.data() - text_.data()));
  return text;
}

std::string Outline::origin_of(const Op& op) const {
  struct Cursor {
    llvm::StringRef rest;
    int depth = 0;
  };
  // The first `"file":line`, with each alias read in its place.
  std::vector<Cursor> cursors = {{op.origin}};
  llvm::StringSet<> seen;
  while (!cursors.empty()) {
    auto& [rest, depth] = cursors.back();
    const llvm::StringRef token = take_token(rest);
    if (token.starts_with('"') && peek_token(rest) == ":") {
      take_token(rest);
      return str(unquoted(token), ":", take_token(rest).str());
    }
    if (token == "(") ++depth;
    if (token.empty() || (token == ")" && --depth == 0))
      cursors.pop_back();
    else if (is_alias(token) && seen.insert(token).second && definitions_.contains(token))
      cursors.push_back({items_[definitions_.at(token)[0]].text});
  }
  return "";
}

}  // namespace stride0
