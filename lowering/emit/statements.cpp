#include "lowering/emit/statements.h"

namespace stride0 {
namespace {

using namespace Halide;
using namespace Halide::Internal;

Expr indices(const Expr& first, const Expr& stride, int lanes) {
  return lanes == 1 ? first : Ramp::make(first, stride, lanes);
}

}  // namespace

Expr Statements::let(const Expr& value) {
  if (is_const(value) || value.as<Variable>() != nullptr) return value;
  open_.push_back({{}, new_name('v'), value});
  return Variable::make(value.type(), open_.back().name);
}

void Statements::name_buffer(const std::string& name, const Expr& address) {
  open_.push_back({{}, name, reinterpret(Handle(), cast<uint64_t>(address))});
}

std::string Statements::allocate(Type type, int size) {
  buffers_.push_back({new_name('b'), type, size});
  return buffers_.back().name;
}

Expr Statements::load(Type type, const std::string& buffer, const Expr& index, int lanes,
                      const Expr& stride, const Expr& mask) {
  if (lanes > 1 && is_const_zero(stride))
    return Broadcast::make(load(type, buffer, index, 1), lanes);
  return Load::make(type.with_lanes(lanes), buffer, indices(index, stride, lanes), {}, {},
                    mask.defined() ? mask : const_true(lanes), {});
}

void Statements::store(const std::string& buffer, const Expr& index, const Expr& value,
                       const Expr& stride, const Expr& mask) {
  const int lanes = value.type().lanes();
  open_.push_back({Store::make(buffer, value, indices(index, stride, lanes), {},
                               mask.defined() ? mask : const_true(lanes), {})});
}

void Statements::loop(const Expr& count, const std::function<void(const Expr&)>& body) {
  const std::string name = new_name('i');
  const Stmt inner = nested([&] { body(let(cast<int64_t>(Variable::make(Int(32), name)))); });
  open_.push_back({For::make(name, 0, cast<int32_t>(count), ForType::Serial, Partition::Never,
                             DeviceAPI::None, inner)});
}

void Statements::repeat(const std::function<Expr()>& body) {
  const std::string name = new_name('i');
  const Stmt inner = nested([&] {
    perform(Call::make(Int(32), again_function,
                       {cast<int32_t>(body()), Variable::make(Int(32), name)}, Call::Extern));
  });
  append(For::make(name, 0, INT32_MAX, ForType::Serial, Partition::Never, DeviceAPI::None, inner));
}

void Statements::when(const Expr& condition, const Body& then, const Body& otherwise) {
  const Expr simple = simplify(condition);
  if (is_const(simple)) {
    const Body& taken = is_const_zero(simple) ? otherwise : then;
    if (taken) open_.push_back({nested(taken)});
    return;
  }
  const Stmt first = nested(then);
  open_.push_back({IfThenElse::make(condition, first, otherwise ? nested(otherwise) : Stmt())});
}

Stmt Statements::nested(const Body& body) {
  const size_t first = open_.size();
  body();
  return close(first);
}

Stmt Statements::close(size_t first) {
  Stmt rest = Evaluate::make(0);
  for (; open_.size() > first; open_.pop_back()) {
    const Item& item = open_.back();
    rest = item.statement.defined() ? Block::make(item.statement, rest)
                                    : LetStmt::make(item.name, item.value, rest);
  }
  return rest;
}

Stmt Statements::finish() {
  Stmt all = close(0);
  for (const auto& [name, type, size] : buffers_)
    all = Allocate::make(name, type, MemoryType::Stack, {size}, const_true(),
                         Block::make(all, Free::make(name)));
  return all;
}

}  // namespace stride0
