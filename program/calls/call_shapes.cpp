#include "program/calls/call_shapes.h"

#include "support/error.h"
#include "support/limits.h"

namespace stride0 {
namespace {

ArgumentShape parse_argument(std::string_view text, std::string_view whole) {
  const auto numbers = [&](std::string_view list, char separator, int64_t least) {
    std::vector<int64_t> values;
    for (const std::string& part : split(list, separator)) {
      const std::optional<int64_t> value = parse_number<int64_t>(part);
      if (!value || *value < least)
        throw UsageError(
            str("--shapes ", whole, ": cannot read '", text,
                "'; write a shape as 64x768 or scalar, and values as =4096, =[7,2] or =0.5"));
      values.push_back(*value);
    }
    return values;
  };
  if (text.starts_with("out=") && text.find('=', 4) == std::string_view::npos) {
    ArgumentShape result = parse_argument(text.substr(4), whole);
    result.is_result = true;
    return result;
  }
  if (text == "scalar") return {};
  if (text.starts_with("=[") && text.ends_with("]")) {
    const std::vector<int64_t> values = numbers(text.substr(2, text.size() - 3), ',', INT64_MIN);
    return {{std::ssize(values)}, values};
  }
  if (text.starts_with('=') && text.find_first_of(".e") != std::string_view::npos)
    if (const auto real = parse_number<double>(text.substr(1))) return {.real = real};
  if (text.size() > 1 && text[0] == '=') return {{}, numbers(text.substr(1), '\n', INT64_MIN)};
  const size_t slash = text.find('/');
  const Shape shape = numbers(slash == 0 || text.empty() ? "?" : text.substr(0, slash), 'x', 0);
  if (shape.size() > limits::rank)
    throw UsageError(str("--shapes: rank ", shape.size(), " is above the limit of ", limits::rank));
  if (slash == std::string_view::npos) return {shape};
  const Shape strides = numbers(text.substr(slash + 1), 'x', INT64_MIN);
  if (strides.size() != shape.size())
    throw UsageError(str("--shapes ", whole, ": '", text,
                         "' needs a stride for each extent, as in 64x768/1x64"));
  return {shape, std::nullopt, strides};
}

/// The shortest that gives it back, and that is no integer's.
std::string text_of(double real) {
  char digits[32];
  const std::string text(digits, std::to_chars(digits, std::end(digits), real).ptr);
  return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
}

}  // namespace

std::string to_string(const CallShapes& shapes) {
  return join(shapes, ",", [](const ArgumentShape& argument) {
    if (argument.real) return "=" + text_of(*argument.real);
    if (!argument.values)
      return str(argument.is_result ? "out=" : "", to_string(argument.shape),
                 argument.strides.empty() ? "" : "/", join(argument.strides, "x"));
    return argument.shape.empty() ? str("=", argument.values->front())
                                  : str("=[", join(*argument.values, ","), "]");
  });
}

CallShapes parse_shapes(std::string_view text) {
  std::string plain;
  bool gap = false;
  for (const unsigned char c : text) {
    if (std::isspace(c) != 0) {
      gap = true;
      continue;
    }
    // "64 768" could be one shape or two, so the space stays and is refused.
    if (gap && std::isdigit(c) != 0 && !plain.empty() &&
        std::isdigit(static_cast<unsigned char>(plain.back())) != 0)
      plain += ' ';
    plain += static_cast<char>(std::tolower(c));
    gap = false;
  }
  for (size_t at = plain.find("×"); at != std::string::npos; at = plain.find("×"))
    plain.replace(at, std::size("×") - 1, "x");
  CallShapes shapes;
  size_t start = 0;
  bool in_list = false;
  for (size_t at = 0; at <= plain.size() && !plain.empty(); ++at) {
    if (plain[at] == '[' || plain[at] == ']') in_list = plain[at] == '[';
    if (at < plain.size() && (plain[at] != ',' || in_list)) continue;
    shapes.push_back(parse_argument(std::string_view(plain).substr(start, at - start), text));
    start = at + 1;
  }
  return shapes;
}

}  // namespace stride0
