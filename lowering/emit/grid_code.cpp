#include "lowering/emit/grid_code.h"

#include <utility>

#include "lowering/emit/funcs.h"
#include "support/text.h"

namespace stride0 {
namespace {

using namespace Halide;
using namespace Halide::Internal;

int bytes_of_arrays(const std::vector<Type>& types, int count) {
  int bytes = 0;
  for (const Type type : types) bytes += (count * type.bytes() + 15) / 16 * 16;
  return bytes;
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

Expr given_at(const void* member, Type type) {
  const auto offset = static_cast<const char*>(member) - reinterpret_cast<const char*>(&grid_call);
  return Statements::load(type, GridCode::call_buffer, static_cast<int>(offset) / type.bytes(), 1);
}

std::vector<Type> storage_of(std::span<const Element> types) {
  std::vector<Type> all;
  for (const Element type : types) all.push_back(storage_of(type));
  return all;
}

GridCode::GridCode(const Kernel& kernel, const Target& target, int most_threads, uint32_t by_value)
    : KernelCode(target),
      kernel_(kernel),
      types_(storage_of(kernel.operands())),
      most_threads_(most_threads),
      by_value_(by_value),
      call_bytes_(runtime::grid_call_bytes(types_.size())) {}

Expr GridCode::thread() { return Variable::make(UInt(32), thread_variable); }
Expr GridCode::block() { return Variable::make(UInt(32), block_variable); }

Expr GridCode::term(size_t operand, int slot, Type type) {
  return given_at(&grid_call.operands[operand].terms[slot], type);
}

Expr GridCode::word(size_t number, Type type) {
  const size_t offset = runtime::grid_call_bytes(types_.size()) + number * sizeof(int64_t);
  call_bytes_ = std::max(call_bytes_, offset + sizeof(int64_t));
  return load(type, call_buffer, static_cast<int>(offset) / type.bytes(), 1);
}

Expr GridCode::quotient(const Expr& index, const runtime::Divisor& divisor) {
  const Expr product =
      cast<uint64_t>(index << word_of(1)) * cast<uint64_t>(given(divisor.multiplier));
  return let(as_word(product >> Expr(uint64_t{32})) >> given(divisor.shift));
}

Vectors GridCode::quotients(const Expr& index, int slot, int axes) {
  Vectors all = {let(index)};
  for (int axis = 1; axis < axes; ++axis)
    all.push_back(quotient(as_word(all[0]), grid_call.spans[slot + axis]));
  return all;
}

Expr GridCode::locate(size_t operand, const Vectors& quotients, int slot, Type type) {
  const Type wrapping = UInt(type.bits());
  Expr sum = make_zero(wrapping);
  for (const Expr& quotient : quotients)
    sum += cast(wrapping, quotient) * term(operand, slot++, wrapping);
  return let(cast(type, sum));
}

Expr GridCode::read(size_t operand, const Expr& index) {
  return kernel_.is_table(operand) ? let(as_index(index)) : read_element(operand, index);
}

Expr GridCode::look_up(Type /*type*/, size_t operand, const Expr& index, const Expr& offset,
                       int64_t /*entries*/) {
  const Expr moved = index + as_index(offset);
  return read_table_ ? read_table_(operand, moved) : read_element(operand, moved);
}

Expr GridCode::read_element(size_t input, const Expr& index) {
  const Type type = types_[input];
  const Expr value = given_at(&grid_call.operands[input].value, type);
  if (kernel_.is_counter(input)) return let(value + cast(type, index));
  const Expr loaded = load(type, buffer_of(input), index, 1);
  if ((uint64_t{by_value_} >> input & 1) == 0) return let(loaded);
  const Expr address =
      given_at(static_cast<const void*>(&grid_call.operands[input].address), UInt(64));
  return let(
      Call::make(type, Call::if_then_else, {address == 0, value, loaded}, Call::PureIntrinsic));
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

void GridCode::combine_atomically(size_t operand, const Expr& index, Op op, bool is_signed,
                                  const Expr& value) {
  const bool compares = op == Op::Minimum || op == Op::Maximum;
  perform(Call::make(value.type(),
                     str(atomic_prefix, info(op).name, is_signed && compares ? "_signed" : ""),
                     {Variable::make(Handle(), buffer_of(operand)), index, value}, Call::Extern));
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

int GridCode::reserve(int bytes) {
  if (shared_bytes_ != reserved_bytes_)
    throw std::logic_error("shared memory is reserved too late");
  shared_bytes_ += (bytes + 15) / 16 * 16;
  return std::exchange(reserved_bytes_, shared_bytes_);
}

GridCode::Arrays GridCode::arrays_at(int place, const std::vector<Type>& types, int count) {
  Arrays arrays;
  for (const Type type : types) {
    arrays.push_back({type, place / type.bytes()});
    place += bytes_of_arrays({type}, count);
  }
  shared_bytes_ = std::max(shared_bytes_, place);
  return arrays;
}

GridCode::Arrays GridCode::keep(const std::vector<Type>& types, int count) {
  return arrays_at(reserve(bytes_of_arrays(types, count)), types, count);
}

GridCode::Arrays GridCode::share(const std::vector<Type>& types, int count) {
  return arrays_at(reserved_bytes_, types, count);
}

Expr GridCode::load_shared(const Shared& array, const Expr& index) {
  return let(load(array.type, shared_buffer, cast<int32_t>(index) + array.first, 1));
}

void GridCode::store_shared(const Shared& array, const Expr& index, const Expr& value) {
  store(shared_buffer, cast<int32_t>(index) + array.first, value);
}

Vectors GridCode::load_shared(const Arrays& arrays, const Expr& index) {
  const Expr at = let(index);
  Vectors values;
  for (const Shared& array : arrays) values.push_back(load_shared(array, at));
  return values;
}

void GridCode::store_shared(const Arrays& arrays, const Expr& index, const Vectors& values) {
  const Expr at = let(index);
  for (size_t i = 0; i < arrays.size(); ++i) store_shared(arrays[i], at, values[i]);
}

void GridCode::barrier() {
  using Fence = CodeGen_GPU_Dev::MemoryFenceType;
  perform(Call::make(Int(32), Call::gpu_thread_barrier, {Fence::Shared | Fence::Device},
                     Call::Intrinsic));
}

void GridCode::warp_barrier() {
  perform(Call::make(Int(32), "llvm.nvvm.bar.warp.sync", {-1}, Call::Extern));
}

Vectors GridCode::exchange(const Vectors& values, const Expr& distance) {
  if (!on_cuda()) return exchange_through_memory(values, distance);
  Vectors theirs;
  for (const Expr& value : values) {
    Vectors words = regroup({to_bits(let(value))}, 32);
    for (Expr& word : words)
      word = let(Call::make(UInt(32), "llvm.nvvm.shfl.sync.bfly.i32",
                            {-1, word, cast<int32_t>(distance), runtime::warp_threads - 1},
                            Call::Extern));
    theirs.push_back(let(reinterpret(value.type(), regroup(words, value.type().bits())[0])));
  }
  return theirs;
}

Vectors GridCode::exchange_in_block(const Vectors& values, const Expr& distance) {
  if (!on_cuda()) return exchange_through_memory(values, distance);
  Locals theirs(*this);
  when(
      distance < runtime::warp_threads, [&] { theirs.set(exchange(values, distance)); },
      [&] { theirs.set(exchange_through_memory(values, distance)); });
  return theirs.get();
}

Vectors GridCode::exchange_through_memory(const Vectors& values, const Expr& distance) {
  const Arrays arrays = share(types_of(values), most_threads_);
  store_shared(arrays, thread(), values);
  barrier();
  const Vectors theirs = load_shared(arrays, thread() ^ distance);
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

std::vector<Type> types_of(const Vectors& values) {
  std::vector<Type> types;
  for (const Expr& value : values) types.push_back(value.type());
  return types;
}

Vectors zeros_of(const std::vector<Type>& types) {
  Vectors zeros;
  for (const Type type : types) zeros.push_back(reinterpret(type, make_zero(UInt(type.bits()))));
  return zeros;
}

}  // namespace stride0
