// Reads PTX: declarations, scopes, labels and operands.
#include <cctype>
#include <charconv>
#include <optional>

#include "tests/cuda/statement.h"

namespace stride0::stand_in {
namespace {

class Tokens {
 public:
  explicit Tokens(std::string_view text) : rest_(text) { next(); }

  /// Empty at the end.
  [[nodiscard]] std::string_view peek() const { return token_; }
  [[nodiscard]] int line() const { return line_; }

  std::string_view next() {
    line_ = lines_read_;
    skip_space();
    size_t length = 0;
    while (length < rest_.size()) {
      const unsigned char c = rest_[length];
      if (rest_.substr(length).starts_with("::"))
        length += 2;
      else if (std::isalnum(c) != 0 || c == '_' || c == '$' || c == '%' || c == '.')
        ++length;
      else
        break;
    }
    const std::string_view word = rest_.substr(0, std::max<size_t>(length, 1));
    rest_.remove_prefix(word.size());
    return std::exchange(token_, word);
  }

  bool take(std::string_view token) {
    if (token_ != token) return false;
    next();
    return true;
  }

  void expect(std::string_view token) {
    if (!take(token)) refuse("expected " + std::string(token) + " before", token_);
  }

  /// An integer, or the bits of a float.
  uint64_t number() {
    if (take("-")) return -number();
    const std::string_view word = next();
    const bool is_hex = word.size() > 2 && word[0] == '0' && std::strchr("xXfFdD", word[1]);
    const std::string_view digits = word.substr(0, word.find('U')).substr(is_hex ? 2 : 0);
    const char* const end = std::to_address(digits.end());
    uint64_t value = 0;
    const auto read =
        std::from_chars(std::to_address(digits.begin()), end, value, is_hex ? 16 : 10);
    if (read.ec != std::errc() || read.ptr != end) refuse("unknown operand", word);
    return value;
  }

  [[noreturn]] void refuse(const std::string& problem, std::string_view subject) const {
    fail(InvalidPtx,
         "line " + std::to_string(line_) + ": " + problem + " '" + std::string(subject) + "'");
  }

 private:
  void skip_space() {
    while (!rest_.empty()) {
      size_t length = 1;
      if (rest_.starts_with("//"))
        length = std::min(rest_.find('\n'), rest_.size());
      else if (rest_.starts_with("/*"))
        length = std::min(rest_.find("*/"), rest_.size() - 2) + 2;
      else if (std::isspace(static_cast<unsigned char>(rest_[0])) == 0)
        return;
      lines_read_ += std::ranges::count(rest_.substr(0, length), '\n');
      rest_.remove_prefix(length);
    }
  }

  std::string_view rest_;
  std::string_view token_;
  int line_ = 1;
  int lines_read_ = 1;
};

struct Variable {
  std::string_view name;
  uint32_t alignment = 0;
  uint32_t element_bytes = 0;
  uint32_t bytes = 0;

  /// Appends it to a region of size `end`, and gives its offset.
  uint32_t place(uint32_t& end) const {
    const uint32_t offset = (end + alignment - 1) / alignment * alignment;
    end = offset + bytes;
    return offset;
  }
};

struct Function {
  std::vector<Kernel::Parameter> results;
  std::vector<Kernel::Parameter> parameters;
  uint32_t return_register = Zero;
};

/// Moves and parameters become operands of other instructions, and exact divisions a sequence.
uint8_t weight_of(Statement statement) {
  const std::string_view name = statement.name;
  if (name == "mov" || name == "cvta" || statement.take("param")) return 0;
  const bool is_wide = statement.take_one_of({"f64", "s64", "u64", "b64"}) >= 0;
  if ((name == "div" || name == "rem" || name == "sqrt" || name == "rcp") &&
      !statement.take("approx"))
    return is_wide ? 20 : (name == "div" ? 10 : 8);
  return 1;
}

class Parser {
 public:
  Parser(std::string_view ptx, const PlaceTable& place_table)
      : tokens_(ptx), place_table_(place_table), scopes_(1) {
    scopes_[0] = {{"_", {Discarded}},
                  {"%laneid", {Lane}},
                  {"%dynamic_smem_size", {DynamicSharedSize}},
                  {"WARP_SZ", {Zero, warp_size}}};
    for (uint32_t axis = 0; axis < 3; ++axis)
      for (const auto& [name, first] : {std::pair{"%tid.", ThreadIndex},
                                        {"%ntid.", BlockSize},
                                        {"%ctaid.", BlockIndex},
                                        {"%nctaid.", GridSize}})
        scopes_[0][std::string(name) + "xyz"[axis]] = {first + axis};
  }

  Module parse_module() {
    tokens_.expect(".version");
    tokens_.next();
    tokens_.expect(".target");
    module_.capability = std::stoi(std::string(tokens_.next().substr(3)));
    while (tokens_.take(",")) tokens_.next();
    tokens_.expect(".address_size");
    tokens_.expect("64");
    while (!tokens_.peek().empty()) {
      if (tokens_.take(".visible") || tokens_.take(".weak") || tokens_.take(".extern")) continue;
      if (tokens_.take(".entry"))
        parse_kernel();
      else if (tokens_.take(".func"))
        parse_function();
      else
        parse_declaration();
    }
    for (const auto& [at, label] : jumps_) {
      if (!labels_.contains(label)) tokens_.refuse("undefined label or function", label);
      module_.code[at].operands[0].constant = labels_[label] - at;
    }
    return std::move(module_);
  }

 private:
  Variable parse_variable() {
    Variable variable;
    bool describes_pointee = false;
    while (tokens_.peek().starts_with('.')) {
      const std::string_view word = tokens_.next();
      if (word == ".align") {
        const uint32_t alignment = tokens_.number();
        if (!describes_pointee) variable.alignment = alignment;
      } else if (word == ".ptr" || (describes_pointee && word == ".global")) {
        describes_pointee = true;
      } else {
        variable.element_bytes = type_bytes(word);
      }
    }
    variable.name = tokens_.next();
    if (variable.element_bytes == 0) tokens_.refuse("no type for", variable.name);
    variable.alignment = std::max(variable.alignment, variable.element_bytes);
    variable.bytes = variable.element_bytes;
    if (tokens_.take("[")) {
      variable.bytes *= tokens_.peek() == "]" ? 0 : tokens_.number();
      tokens_.expect("]");
    }
    return variable;
  }

  [[nodiscard]] uint32_t type_bytes(std::string_view type) const {
    if (type == ".pred") return 1;
    for (const uint32_t bytes : {1, 2, 4, 8})
      for (const std::string kind : {".b", ".u", ".s", ".f"})
        if (type == kind + std::to_string(8 * bytes)) return bytes;
    tokens_.refuse("unknown type", type);
  }

  void define(std::string_view name, Operand value) { scopes_.back()[std::string(name)] = value; }

  void parse_registers() {
    std::ignore = type_bytes(tokens_.next());
    do {
      const std::string name(tokens_.next());
      if (tokens_.take("<")) {
        for (uint64_t i = 0, count = tokens_.number(); i < count; ++i)
          define(name + std::to_string(i), {module_.registers++});
        tokens_.expect(">");
      } else {
        define(name, {module_.registers++});
      }
    } while (tokens_.take(","));
  }

  void parse_table() {
    const Variable table = parse_variable();
    std::vector<char> contents;
    if (tokens_.take("=")) {
      const bool is_list = tokens_.take("{");
      do {
        const uint64_t value = tokens_.number();
        for (uint32_t i = 0; i < table.element_bytes; ++i) contents.push_back(value >> 8 * i);
      } while (tokens_.take(","));
      if (is_list) tokens_.expect("}");
    }
    contents.resize(std::max<size_t>(contents.size(), table.bytes));
    define(table.name, {Zero, place_table_(contents)});
  }

  void parse_declaration() {
    const std::string_view directive = tokens_.next();
    if (directive == ".reg") {
      parse_registers();
    } else if (directive == ".global" || directive == ".const") {
      parse_table();
    } else if (directive == ".local" || directive == ".param") {
      const Variable variable = parse_variable();
      define(variable.name, {Zero, variable.place(module_.local_bytes)});
    } else if (directive == ".shared") {
      const Variable variable = parse_variable();
      uint32_t& end = kernel_ != nullptr ? kernel_->shared_bytes : common_shared_bytes_;
      define(variable.name,
             variable.bytes == 0 ? Operand{DynamicShared} : Operand{Zero, variable.place(end)});
    } else if (directive == ".pragma") {
      while (!tokens_.peek().empty() && tokens_.peek() != ";") tokens_.next();
    } else {
      tokens_.refuse("unknown directive", directive);
    }
    tokens_.expect(";");
  }

  /// Calls `parse_item` for each item of a list in parentheses, if there is one.
  template <typename ParseItem>
  void parse_list(ParseItem parse_item) {
    if (!tokens_.take("(") || tokens_.take(")")) return;
    do parse_item();
    while (tokens_.take(","));
    tokens_.expect(")");
  }

  std::vector<Variable> parse_parameters() {
    std::vector<Variable> parameters;
    parse_list([&] {
      tokens_.expect(".param");
      parameters.push_back(parse_variable());
    });
    return parameters;
  }

  void parse_kernel() {
    routine_ = tokens_.next();
    Kernel& kernel = module_.kernels[routine_];
    kernel = {.name = routine_, .entry = module_.code.size(), .shared_bytes = common_shared_bytes_};
    scopes_.emplace_back();
    for (const Variable& parameter : parse_parameters()) {
      kernel.parameters.push_back({parameter.place(kernel.parameter_bytes), parameter.bytes});
      define(parameter.name, {Zero, parameter_window + kernel.parameters.back().offset});
    }
    while (!tokens_.take("{")) {
      const std::string_view directive = tokens_.next();
      if (directive != ".maxntid" && directive != ".minnctapersm" && directive != ".maxnreg")
        tokens_.refuse("unknown directive", directive);
      uint32_t product = tokens_.number();
      while (tokens_.take(",")) product *= tokens_.number();
      if (directive == ".maxntid") kernel.max_threads = std::min(kernel.max_threads, product);
    }
    kernel_ = &kernel;
    parse_body();
    kernel_ = nullptr;
    if (kernel.parameter_bytes > max_parameter_bytes)
      tokens_.refuse("more than 4096 bytes of parameters in", kernel.name);
    if (kernel.shared_bytes > default_shared_limit)
      tokens_.refuse("more than 48 KiB of static shared memory in", kernel.name);
  }

  void parse_function() {
    const std::vector<Variable> results = parse_parameters();
    routine_ = tokens_.next();
    Function& function = functions_[routine_];
    if (function.return_register == Zero) function.return_register = module_.registers++;
    scopes_.emplace_back();
    // A prototype has placed them already.
    const auto bind = [&](const std::vector<Variable>& variables, auto& places) {
      for (size_t i = 0; i < variables.size(); ++i) {
        if (i == places.size())
          places.push_back({variables[i].place(module_.local_bytes), variables[i].bytes});
        define(variables[i].name, {Zero, places[i].offset});
      }
    };
    bind(results, function.results);
    bind(parse_parameters(), function.parameters);
    tokens_.take(".noreturn");
    if (tokens_.take(";")) return scopes_.pop_back();
    tokens_.expect("{");
    labels_[routine_] = module_.code.size();
    parse_body();
  }

  /// Ends the scope that holds the parameters.
  void parse_body() {
    while (scopes_.size() > 1) {
      if (tokens_.take("{"))
        scopes_.emplace_back();
      else if (tokens_.take("}"))
        scopes_.pop_back();
      else if (tokens_.peek().starts_with('.'))
        parse_declaration();
      else
        parse_statement();
    }
    emit("ret", {});
  }

  Operand parse_value() {
    const auto find = [&]() -> std::optional<Operand> {
      for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope)
        if (const auto found = scope->find(tokens_.peek()); found != scope->end())
          return found->second;
      return std::nullopt;
    };
    Operand value{Zero, 0};
    if (const std::optional<Operand> named = find()) {
      tokens_.next();
      value = *named;
    } else {
      value.constant = tokens_.number();
    }
    if (tokens_.take("+")) value.constant += tokens_.number();
    return value;
  }

  void parse_operands(Statement& statement) {
    if (tokens_.peek() == ";") return;
    do {
      const bool is_first = statement.operands.empty();
      const bool is_list = tokens_.take("{");
      const bool is_address = tokens_.take("[");
      do statement.operands.push_back(parse_value());
      while (tokens_.take(is_list ? "," : "|"));
      if (is_first) statement.has_several_results = statement.operands.size() > 1;
      if (is_list || is_address) tokens_.expect(is_list ? "}" : "]");
    } while (tokens_.take(","));
  }

  std::string parse_label() { return routine_ + ":" + std::string(tokens_.next()); }

  /// The first operand of the next instruction becomes its distance to `label`.
  void aim_at(const std::string& label) { jumps_.emplace_back(module_.code.size(), label); }

  /// A jump table becomes a row of branches, and a branch around them.
  void parse_branch_targets(const std::string& table) {
    aim_at(table + ":end");
    emit("bra", {.operands = {{}}});
    labels_[table] = module_.code.size();
    do {
      aim_at(parse_label());
      emit("bra", {.operands = {{}}});
    } while (tokens_.take(","));
    tokens_.expect(";");
    labels_[table + ":end"] = module_.code.size();
  }

  void parse_call(const Instruction& guarded) {
    std::vector<Operand> results;
    std::vector<Operand> arguments;
    parse_list([&] { results.push_back(parse_value()); });
    tokens_.take(",");
    const std::string name(tokens_.next());
    tokens_.take(",");
    parse_list([&] { arguments.push_back(parse_value()); });
    const auto found = functions_.find(name);
    if (found == functions_.end() || found->second.results.size() != results.size() ||
        found->second.parameters.size() != arguments.size())
      tokens_.refuse("no matching function", name);
    const Function& callee = found->second;
    const auto copy = [&](uint64_t to, uint64_t from, uint32_t bytes) {
      Instruction& instruction = module_.code.emplace_back(guarded);
      instruction.run = copy_local;
      instruction.operands = {{{Zero, to}, {Zero, from}, {Zero, bytes}}};
    };
    for (size_t i = 0; i < arguments.size(); ++i)
      copy(callee.parameters[i].offset, arguments[i].constant, callee.parameters[i].bytes);
    aim_at(name);
    emit("call", {.operands = {{}, {callee.return_register}}, .instruction = guarded});
    for (size_t i = 0; i < results.size(); ++i)
      copy(results[i].constant, callee.results[i].offset, callee.results[i].bytes);
  }

  void parse_statement() {
    Statement statement;
    if (tokens_.take("@")) {
      statement.instruction.runs_if = !tokens_.take("!");
      statement.instruction.guard = parse_value().slot;
    }
    const std::string_view opcode = tokens_.next();
    if (tokens_.take(":")) {
      const std::string label = routine_ + ":" + std::string(opcode);
      labels_[label] = module_.code.size();
      if (tokens_.take(".branchtargets")) parse_branch_targets(label);
      return;
    }
    if (opcode == "call" || opcode == "call.uni") {
      parse_call(statement.instruction);
    } else if (opcode.starts_with("bra") || opcode.starts_with("brx")) {
      statement.operands.emplace_back();
      if (opcode.starts_with("brx")) {
        statement.operands.push_back(parse_value());
        tokens_.expect(",");
      }
      aim_at(parse_label());
      emit(opcode, statement);
    } else {
      parse_operands(statement);
      emit(opcode, statement);
    }
    tokens_.expect(";");
  }

  void emit(std::string_view opcode, Statement statement) {
    statement.name = opcode.substr(0, opcode.find('.'));
    for (std::string_view rest = opcode.substr(statement.name.size()); !rest.empty();) {
      statement.modifiers.push_back(rest.substr(1, rest.find('.', 1) - 1));
      rest.remove_prefix(statement.modifiers.back().size() + 1);
    }
    if (statement.name == "ret" && kernel_ != nullptr) statement.name = "exit";
    if (statement.name == "ret") statement.operands = {{functions_[routine_].return_register}};
    Instruction& instruction = statement.instruction;
    instruction.weight = weight_of(statement);
    for (const auto decode : {decode_control, decode_access, decode_bits, decode_arithmetic})
      if (instruction.run == nullptr) decode(statement);
    if (instruction.run == nullptr || !statement.modifiers.empty())
      tokens_.refuse("unknown instruction", opcode);
    if (statement.least_capability > module_.capability)
      tokens_.refuse("the module's target lacks", opcode);
    std::ranges::copy(statement.operands, instruction.operands.begin());
    instruction.line = tokens_.line();
    module_.code.push_back(instruction);
  }

  Tokens tokens_;
  const PlaceTable& place_table_;
  Module module_;
  std::vector<std::map<std::string, Operand, std::less<>>> scopes_;
  std::map<std::string, Function> functions_;
  std::map<std::string, size_t> labels_;
  std::vector<std::pair<size_t, std::string>> jumps_;
  /// The kernel or function that is being read.
  std::string routine_;
  Kernel* kernel_ = nullptr;
  uint32_t common_shared_bytes_ = 0;
};

}  // namespace

Module parse(std::string_view ptx, const PlaceTable& place_table) {
  Module module = Parser(ptx, place_table).parse_module();
  module.text = ptx;
  return module;
}

}  // namespace stride0::stand_in
