#include "lowering/emit/grid_code.h"

#include "lowering/emit/funcs.h"
#include "support/text.h"

namespace stride0 {
namespace {

using namespace Halide;
using namespace Halide::Internal;
using runtime::GridCall;

size_t operand_member(size_t operand, size_t offset) {
  return offsetof(GridCall, operands) + operand * sizeof(GridCall::Operand) + offset;
}

Expr to_bits(const Expr& value) { return reinterpret(UInt(value.type().bits()), value); }

/// What one instruction of a wide access moves.
Type piece_of(int bytes) {
  const int aligned = runtime::wide_alignment(bytes);
  return aligned < 4 ? UInt(8 * aligned) : UInt(32, aligned / 4);
}

/// Cuts or joins unsigned values into ones of another size, low bits first.
Vectors regroup(const Vectors& values, int bits) {
  const int own = values[0].type().bits();
  Vectors groups;
  for (int at = 0; at < own * std::ssize(values); at += std::min(own, bits)) {
    const Expr& value = values[at / own];
    if (bits <= own) {
      groups.push_back(cast(UInt(bits), value >> make_const(value.type(), at % own)));
    } else if (at % bits == 0) {
      groups.push_back(cast(UInt(bits), value));
    } else {
      groups.back() = groups.back() | cast(UInt(bits), value) << make_const(UInt(bits), at % bits);
    }
  }
  return groups;
}

}  // namespace

GridCode::GridCode(const Kernel& kernel, const Target& target, int most_threads)
    : KernelCode(target), kernel_(kernel), most_threads_(most_threads) {
  for (const Element type : kernel.operands()) types_.push_back(storage_of(type));
}

Expr GridCode::thread() { return Variable::make(UInt(32), thread_variable); }
Expr GridCode::block() { return Variable::make(UInt(32), block_variable); }

Expr GridCode::member(size_t offset, Type type) {
  return load(type, call_buffer, static_cast<int>(offset) / type.bytes(), 1);
}

Expr GridCode::term(size_t operand, int slot, Type type) {
  return member(
      operand_member(operand, offsetof(GridCall::Operand, terms) + slot * sizeof(int64_t)), type);
}

Expr GridCode::quotient(const Expr& index, size_t divisor) {
  const Expr product = cast<uint64_t>(index << word_of(1)) *
                       cast<uint64_t>(member(divisor + offsetof(runtime::Divisor, multiplier)));
  return let(cast<uint32_t>(product >> Expr(uint64_t{32})) >>
             member(divisor + offsetof(runtime::Divisor, shift)));
}

Vectors GridCode::quotients(const Expr& index, int slot, int axes) {
  Vectors all = {let(index)};
  for (int axis = 1; axis < axes; ++axis)
    all.push_back(quotient(cast<uint32_t>(all[0]),
                           offsetof(GridCall, spans) + (slot + axis) * sizeof(runtime::Divisor)));
  return all;
}

Expr GridCode::locate(size_t operand, const Vectors& quotients, int slot, Type type) {
  const Type wrapping = UInt(type.bits());
  Expr sum = make_zero(wrapping);
  for (const Expr& quotient : quotients)
    sum += cast(wrapping, quotient) * term(operand, slot++, wrapping);
  return let(cast(type, sum));
}

Expr GridCode::read(size_t input, const Expr& index) {
  return kernel_.is_table(input) ? let(cast<int64_t>(index)) : read_element(input, index);
}

Expr GridCode::look_up(Type /*type*/, size_t operand, const Expr& index, const Expr& offset,
                       int64_t /*entries*/) {
  return read_element(operand, index + cast<int64_t>(offset));
}

Expr GridCode::read_element(size_t input, const Expr& index) {
  const Type type = types_[input];
  const Expr value = member(operand_member(input, offsetof(GridCall::Operand, value)), type);
  if (kernel_.is_counter(input)) return let(value + cast(type, index));
  const Expr loaded = load(type, buffer_of(input), index, 1);
  if (type != UInt(64)) return let(loaded);
  const Expr address = member(operand_member(input, offsetof(GridCall::Operand, address)), type);
  return let(Call::make(type, Call::if_then_else, {address == make_zero(type), value, loaded},
                        Call::PureIntrinsic));
}

void GridCode::write(size_t operand, const Expr& index, const Expr& value) {
  store(buffer_of(operand), index, reinterpret(types_[operand], value));
}

Vectors GridCode::read_wide(size_t input, const Expr& index, int count) {
  const int bytes = types_[input].bytes();
  const Type piece = piece_of(count * bytes);
  Vectors words;
  for (int done = 0; done < count; done += piece.bytes() * piece.lanes() / bytes) {
    const Expr loaded = let(load(piece.element_of(), buffer_of(input), index + done, piece.lanes(),
                                 make_one(index.type())));
    for (int lane = 0; lane < piece.lanes(); ++lane)
      words.push_back(piece.is_scalar() ? loaded : Shuffle::make_extract_element(loaded, lane));
  }
  return words;
}

Vectors GridCode::unpack(size_t input, const Vectors& words, int count) {
  Vectors values = regroup(words, types_[input].bits());
  values.resize(count);
  for (Expr& value : values) value = let(reinterpret(types_[input], value));
  return values;
}

void GridCode::write_wide(size_t operand, const Expr& index, const Vectors& values) {
  const int bytes = types_[operand].bytes();
  const Type piece = piece_of(static_cast<int>(values.size()) * bytes);
  Vectors bits;
  for (const Expr& value : values) bits.push_back(to_bits(value));
  const Vectors words = regroup(bits, piece.bits());
  for (int word = 0; word < std::ssize(words); word += piece.lanes())
    store(buffer_of(operand), index + word * piece.bytes() / bytes,
          Shuffle::make_concat({words.begin() + word, words.begin() + word + piece.lanes()}),
          make_one(index.type()));
}

Vectors GridCode::compute(const ScalarFunction& function, std::span<const int> outputs,
                          const Vectors& inputs, const Expr& position) {
  if (kernel_.needs_statements()) return results_by_statements(kernel_, inputs, 1);
  Vectors named;
  // A copy takes its elements as integers, whatever another op has made of them.
  for (const Expr& input : inputs)
    named.push_back(let(reinterpret(storage_of(function.inputs[named.size()]), input)));
  if (function.has(Scalar::Position)) named.push_back(let(position));
  return evaluate(function, outputs, named, 1);
}

Vectors GridCode::combine(const RegionOp& reduction, const Vectors& earlier, const Vectors& later) {
  Vectors both = earlier;
  both.insert(both.end(), later.begin(), later.end());
  return compute(reduction.body, reduction.body.outputs, both);
}

std::vector<GridCode::Shared> GridCode::share(const std::vector<Type>& types, int count) {
  std::vector<Shared> arrays;
  int bytes = 0;
  for (const Type type : types) {
    arrays.push_back({type, bytes / type.bytes()});
    bytes += (count * type.bytes() + 7) / 8 * 8;
  }
  shared_bytes_ = std::max(shared_bytes_, bytes);
  return arrays;
}

Expr GridCode::load_shared(const Shared& array, const Expr& index) {
  return let(load(array.type, shared_buffer, cast<int32_t>(index) + array.first, 1));
}

void GridCode::store_shared(const Shared& array, const Expr& index, const Expr& value) {
  store(shared_buffer, cast<int32_t>(index) + array.first, value);
}

void GridCode::barrier() {
  perform(Call::make(Int(32), Call::gpu_thread_barrier,
                     {int{CodeGen_GPU_Dev::MemoryFenceType::Shared}}, Call::Intrinsic));
}

Vectors GridCode::exchange(const Vectors& values, const Expr& distance) {
  Vectors theirs;
  if (target().has_feature(Target::CUDA)) {
    for (const Expr& value : values) {
      const int bits = value.type().bits();
      Vectors words = regroup({to_bits(value)}, 32);
      for (Expr& word : words)
        word = let(Call::make(UInt(32), "llvm.nvvm.shfl.sync.bfly.i32",
                              {-1, word, cast<int32_t>(distance), runtime::warp_threads - 1},
                              Call::Extern));
      theirs.push_back(let(reinterpret(value.type(), regroup(words, bits)[0])));
    }
    return theirs;
  }
  std::vector<Type> types;
  for (const Expr& value : values) types.push_back(value.type());
  const std::vector<Shared> arrays = share(types, most_threads_);
  for (size_t i = 0; i < values.size(); ++i) store_shared(arrays[i], thread(), values[i]);
  barrier();
  for (const Shared& array : arrays) theirs.push_back(load_shared(array, thread() ^ distance));
  barrier();
  return theirs;
}

void Locals::set(const Vectors& values) {
  for (size_t i = 0; i < values.size(); ++i) {
    const Type type = values[i].type();
    if (i == buffers_.size()) buffers_.emplace_back(code_->allocate(type, 1), type);
    code_->store(buffers_[i].first, 0, values[i]);
  }
}

Vectors Locals::get() const {
  Vectors values;
  for (const auto& [buffer, type] : buffers_)
    values.push_back(code_->let(Statements::load(type, buffer, 0, 1)));
  return values;
}

Vectors select_each(const Expr& condition, const Vectors& chosen, Vectors others) {
  for (size_t i = 0; i < others.size(); ++i) others[i] = select(condition, chosen[i], others[i]);
  return others;
}

}  // namespace stride0
