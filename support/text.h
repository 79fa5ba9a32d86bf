// Building messages.
#pragma once

#include <algorithm>
#include <charconv>
#include <iomanip>
#include <optional>
#include <ranges>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

namespace stride0 {

template <typename... Parts>
std::string str(const Parts&... parts) {
  std::ostringstream out;
  (out << ... << parts);
  return std::move(out).str();
}

template <typename Range, typename Describe>
std::string join(const Range& items, std::string_view separator, Describe describe) {
  std::ostringstream out;
  std::string_view before;
  for (const auto& item : items) {
    out << before << describe(item);
    before = separator;
  }
  return std::move(out).str();
}

template <typename Range>
std::string join(const Range& items, std::string_view separator = ", ") {
  return join(items, separator, [](const auto& item) -> const auto& { return item; });
}

inline std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (const auto part : std::views::split(text, separator))
    parts.emplace_back(part.begin(), part.end());
  return parts;
}

/// None unless all of the text is one number.
template <typename Number>
std::optional<Number> parse_number(std::string_view text) {
  Number value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

/// "85 ns", "4.21 us", "13.8 ms".
inline std::string duration_text(double ns) {
  const int unit = ns < 999.5 ? 0 : (ns < 999.5e3 ? 1 : (ns < 999.5e6 ? 2 : 3));
  constexpr std::pair<double, const char*> units[] = {
      {1, " ns"}, {1e3, " us"}, {1e6, " ms"}, {1e9, " s"}};
  return str(std::setprecision(3), ns / units[unit].first, units[unit].second);
}

/// "1.31x".
inline std::string times_text(double gain) {
  return str(std::fixed, std::setprecision(2), gain, "x");
}

/// "640 bytes", "98.3 kB", "268 MB".
inline std::string bytes_text(double bytes) {
  const int unit = bytes < 999.5 ? 0 : (bytes < 999.5e3 ? 1 : (bytes < 999.5e6 ? 2 : 3));
  constexpr std::pair<double, const char*> units[] = {
      {1, " bytes"}, {1e3, " kB"}, {1e6, " MB"}, {1e9, " GB"}};
  return str(std::setprecision(3), bytes / units[unit].first, units[unit].second);
}

/// As one word of a shell's command.
inline std::string shell_word(std::string_view text) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("+,-./:=@_").find(char(c)) != std::string::npos;
  };
  if (!text.empty() && std::ranges::all_of(text, is_plain)) return std::string(text);
  return str("'", join(split(text, '\''), R"('\'')"), "'");
}

/// "1 result", "2 results".
template <typename Count>
std::string counted(Count count, std::string_view noun) {
  return str(count, " ", noun, count == 1 ? "" : "s");
}

}  // namespace stride0
