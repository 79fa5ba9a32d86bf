#include "program/fusion/uses.h"

#include <algorithm>

namespace stride0 {

Uses::Uses(const Graph& graph)
    : readers_(graph.nodes.size()), results_(graph.nodes.size()), live_(graph.nodes.size()) {
  for (auto i = static_cast<int>(graph.results.size()); i-- > 0;) results_[graph.results[i]] = i;
  for (auto value = static_cast<Value>(graph.nodes.size()); value-- > 0;) {
    std::ranges::reverse(readers_[value]);
    const bool verifies = graph.nodes[value].kind == NodeKind::Verify;
    verifies_ |= verifies;
    live_[value] = verifies || is_needed_from(value, 0);
    if (!is_live(value)) continue;
    for (const Value input : data_inputs(graph.nodes[value])) readers_[input].push_back(value);
  }
}

}  // namespace stride0
