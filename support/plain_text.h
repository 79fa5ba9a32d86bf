// Text as editors save it. Only a header, since a sweep bundle's runner has no LLVM.
#pragma once

#include "support/error.h"

namespace stride0 {

constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";

/// Without a byte-order mark, and with LF for every kind of line end. Refuses UTF-16.
inline std::string plain_text(std::string text, std::string_view name) {
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF"))
    refuse(name, ":1:1: this is UTF-16 text; save it as UTF-8");
  if (text.starts_with(byte_order_mark)) text.erase(0, byte_order_mark.size());
  bool before_line_feed = false;
  for (char& c : text | std::views::reverse) {
    if (c != '\r') before_line_feed = c == '\n';
    if (c == '\r' && !before_line_feed) c = '\n';
  }
  std::erase(text, '\r');
  return text;
}

}  // namespace stride0
