#include "program/calls/likely_bindings.h"

#include <algorithm>

namespace stride0 {
namespace {

/// Later unknowns than these always stay large.
constexpr int most_varied = 64;
/// With more unknowns than this, there are too many pairs of them to try.
constexpr int most_paired = 10;
/// Rows of a few vectors, also after a step of 2; then channels and coordinates; then less than a
/// vector.
constexpr int64_t short_extents[] = {24, 48, 3, 2, 4, 6, 5, 7};

class Guesser {
 public:
  explicit Guesser(const Unknowns& unknowns)
      : unknowns_(unknowns), varied_(std::min(unknowns.count(), most_varied)) {}

  std::vector<Bindings> guess() {
    const std::vector<Bindings> all_expansions = expansions();
    guesses_ = {Bindings{}};
    guesses_.insert(guesses_.end(), all_expansions.begin(), all_expansions.end());
    for (const int64_t extent : short_extents) {
      shorten_each_unknown(extent);
      if (!tries_pairs()) continue;
      for (const Bindings& expansion : all_expansions) shorten_each_row(expansion, extent);
    }
    return std::move(guesses_);
  }

 private:
  [[nodiscard]] bool tries_pairs() const { return varied_ <= most_paired; }
  [[nodiscard]] bool same_argument(Unknown a, Unknown b) const {
    return unknowns_.argument_of(a) == unknowns_.argument_of(b);
  }

  /// Sets to 1 each unknown, then all those of each argument, then each pair.
  [[nodiscard]] std::vector<Bindings> expansions() const {
    std::vector<Bindings> all;
    // Later arguments expand more often: x + bias, not bias + x.
    for (Unknown i = varied_ - 1; i >= 0; --i) all.push_back({{i, 1}});
    for (Unknown i = 0; i < varied_; ++i) {
      if (i == 0 || !same_argument(i - 1, i)) all.emplace_back();
      all.back()[i] = 1;
    }
    if (tries_pairs())
      for (Unknown i = 0; i < varied_; ++i)
        for (Unknown j = 0; j < i; ++j) all.push_back({{i, 1}, {j, 1}});
    return all;
  }

  void shorten_each_unknown(int64_t extent) {
    for (Unknown i = 0; i < varied_; ++i) {
      guesses_.push_back({{i, extent}});
      // Neighbouring axes may merge into the row, as an image's height and width do.
      if (i > 0 && same_argument(i - 1, i)) guesses_.push_back({{i, extent}, {i - 1, 1}});
    }
  }

  /// An argument's last unknown stands for the length of its rows.
  void shorten_each_row(const Bindings& expansion, int64_t extent) {
    for (Unknown i = 0; i < varied_; ++i) {
      const bool is_last = i + 1 == varied_ || !same_argument(i, i + 1);
      if (is_last && !expansion.contains(i)) guesses_.emplace_back(expansion).emplace(i, extent);
    }
  }

  const Unknowns& unknowns_;
  int varied_;
  std::vector<Bindings> guesses_;
};

}  // namespace

std::vector<Bindings> likely_bindings(const Unknowns& unknowns) {
  return Guesser(unknowns).guess();
}

}  // namespace stride0
