#include "lowering/emit/look_ups.h"

#include <bit>

namespace stride0 {
namespace {

using namespace Halide;
using namespace Halide::Internal;

/// An instruction that picks each lane of its result from a part of a table.
struct Permute {
  const char* name;
  int lanes;
  int entries;  // they repeat, if there are more lanes
};

Permute permute_for(Type type, int lanes, const Target& target) {
  const bool is_wide = target.has_feature(Target::AVX512_Skylake) && lanes * type.bytes() >= 64;
  if (type.bytes() == 4)
    return is_wide ? Permute{"llvm.x86.avx512.permvar.si.512", 16, 16}
                   : Permute{"llvm.x86.avx2.permd", 8, 8};
  if (!is_wide) return {"llvm.x86.avx2.pshuf.b", 32, 16};
  return target.has_feature(Target::AVX512_Cannonlake)
             ? Permute{"llvm.x86.avx512.permvar.qi.512", 64, 64}
             : Permute{"llvm.x86.avx512.pshuf.b.512", 64, 16};
}

/// Past the vector's end, its last lane repeats.
Expr part_of_vector(const Expr& vector, int first, int period, int lanes) {
  std::vector<int> indices(lanes);
  for (int lane = 0; lane < lanes; ++lane)
    indices[lane] = std::min(first + lane % period, vector.type().lanes() - 1);
  return Shuffle::make({vector}, indices);
}

/// A shuffle of bytes gives 0 for a negative index. So the differences between the parts, up to the
/// offset's own, add up to its entry, and no blends are needed.
Expr pick_by_differences(const Permute& permute, const Expr& table, int first, int count,
                         const Expr& offsets) {
  const Type type = offsets.type();
  const auto part = [&](int at) {
    return part_of_vector(table, first + at, permute.entries, permute.lanes);
  };
  Expr sum = make_zero(type);
  for (int at = 0; at < count && first + at < table.type().lanes(); at += permute.entries)
    sum = sum ^ Call::make(type, permute.name,
                           {at == 0 ? part(0) : part(at) ^ part(at - permute.entries),
                            (offsets & make_const(type, count - 1)) - make_const(type, at)},
                           Call::PureExtern);
  return sum;
}

/// From the `count` entries at `first`, where `count` is a power of two.
Expr pick(const Permute& permute, const Expr& table, int first, int count, const Expr& offsets) {
  const Type type = offsets.type();
  if (count <= permute.entries)
    return Call::make(type, permute.name,
                      {part_of_vector(table, first, permute.entries, permute.lanes),
                       offsets & make_const(type, permute.entries - 1)},
                      Call::PureExtern);
  if (type.bytes() == 1 && permute.lanes == 32 && count <= 128)
    return pick_by_differences(permute, table, first, count, offsets);
  const int half = count / 2;
  Expr lower = pick(permute, table, first, half, offsets);
  if (first + half >= table.type().lanes()) return lower;
  return select((offsets & make_const(type, half)) == make_zero(type), lower,
                pick(permute, table, first + half, half, offsets));
}

}  // namespace

int64_t entries_of(const ScalarFunction& function, const Scalar& lookup) {
  const Scalar& offset = function.scalars[lookup.operands[0]];
  if (offset.kind != Scalar::Apply || offset.op != Op::Minimum) return 0;
  const Scalar& last = function.scalars[offset.operands[1]];
  return last.kind == Scalar::Constant && last.payload < INT32_MAX
             ? static_cast<int64_t>(last.payload) + 1
             : 0;
}

bool fits_registers(Type type, int64_t entries, const Target& target) {
  return target.has_feature(Target::AVX2) && (type.bytes() == 1 || type.bytes() == 4) &&
         entries > 1 && entries * type.bytes() <= 256;
}

Expr permuted(Type type, const std::string& buffer, const Expr& first, int entries,
              const Expr& offsets, const Target& target) {
  const int lanes = offsets.type().lanes();
  const Permute permute = permute_for(type, lanes, target);
  const Type bits = UInt(type.bits());
  const Expr table = Variable::make(bits.with_lanes(entries), unique_name('t'));
  std::vector<Expr> parts;
  for (int lane = 0; lane < lanes; lane += permute.lanes) {
    const Expr own =
        part_of_vector(cast(bits.with_lanes(lanes), offsets), lane, lanes, permute.lanes);
    parts.push_back(
        pick(permute, table, 0, static_cast<int>(std::bit_ceil(unsigned(entries))), own));
  }
  const Expr loaded = Load::make(type.with_lanes(entries), buffer,
                                 Ramp::make(first, make_one(first.type()), entries), {}, {},
                                 const_true(entries), {});
  return Let::make(table.as<Variable>()->name, reinterpret(table.type(), loaded),
                   reinterpret(type.with_lanes(lanes),
                               Shuffle::make_slice(Shuffle::make_concat(parts), 0, 1, lanes)));
}

Expr gathered(Type type, const std::string& buffer, const Expr& indices) {
  const int lanes = indices.type().lanes();
  const std::string result = unique_name('g');
  const Expr memory = Call::make(Handle(), Call::make_struct, {indices}, Call::Intrinsic);
  return Let::make(
      result,
      Call::make(Handle(), gather_function,
                 {memory, lanes, type.bits(), Variable::make(Handle(), buffer)}, Call::Extern),
      Load::make(type.with_lanes(lanes), result, Ramp::make(0, 1, lanes), {}, {}, const_true(lanes),
                 {}));
}

}  // namespace stride0
