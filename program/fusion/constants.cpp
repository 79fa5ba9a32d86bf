#include "program/fusion/constants.h"

#include "support/error.h"
#include "support/limits.h"

namespace stride0 {

Expression Constants::expression(const Tensor& literal, const Location& location) {
  if (literal.count() == 1) return expressions_.constant(literal.element(), literal.at(0));
  const auto [place, added] =
      offsets_.emplace(std::string(literal.bytes().begin(), literal.bytes().end()), bytes_.size());
  if (added) {
    bytes_ += place->first;
    bytes_.resize(runtime::round_up(std::ssize(bytes_), 64));
    if (std::ssize(bytes_) > limits::constant_bytes)
      refuse(location.say(str("the constants are larger than the limit of ",
                              limits::constant_bytes >> 20, " MiB")));
  }
  const Registers operands = {code_.constant(literal.shape()),
                              code_.scalar(bytes_of(literal.element()))};
  return expressions_.load(literal.element(),
                           code_.emit(Opcode::ConstantView, operands, place->second));
}

}  // namespace stride0
