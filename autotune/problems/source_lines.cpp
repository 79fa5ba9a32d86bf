#include "autotune/problems/source_lines.h"

#include <filesystem>

#include "support/text.h"

namespace stride0 {

std::string lines_in_words(const std::set<SourceLine>& lines) {
  constexpr size_t most_runs = 5;
  std::vector<std::pair<SourceLine, int>> runs;  // with their last lines
  for (const SourceLine& line : lines) {
    if (runs.empty() || runs.back().first.file != line.file || runs.back().second + 1 < line.number)
      runs.emplace_back(line, 0);
    runs.back().second = line.number;
  }
  std::string text;
  for (size_t i = 0; i < std::min(runs.size(), most_runs); ++i) {
    const auto& [first, last] = runs[i];
    const bool goes_on = i > 0 && runs[i - 1].first.file == first.file;
    text += goes_on
                ? ","
                : str(i > 0 ? " " : "", std::filesystem::path(first.file).filename().string(), ":");
    text += last > first.number ? str(first.number, "-", last) : str(last);
  }
  return runs.size() > most_runs ? text + ",..." : text;
}

}  // namespace stride0
