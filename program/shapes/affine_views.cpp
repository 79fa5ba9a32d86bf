#include "program/shapes/affine_views.h"

#include <algorithm>
#include <ranges>

#include "runtime/shapes/views.h"

namespace stride0 {
namespace {

using Found = std::optional<AffineView>;

class Evaluation {
 public:
  explicit Evaluation(Assembler& code) : code_(code), zero_(code.scalar(0)), one_(code.scalar(1)) {}

  Found of(Register view) {
    const Opcode opcode = code_.opcode_of(view);
    const Registers in = code_.operands_of(view);
    switch (opcode) {
      case Opcode::ArgumentView: return std::nullopt;
      case Opcode::ResultView: return code_.value_of(in[1]) == 1 ? dense(view, in[0]) : Found();
      case Opcode::ScratchView: return in.size() > 1 ? with_aligned_rows(view) : dense(view, in[0]);
      case Opcode::ConstantView: return dense(view, in[0]);
      case Opcode::ListView: return code_.entries(in[0]) ? dense(view, in[1]) : Found();
      case Opcode::CounterView: return counter(view);
      default: break;
    }
    if (opcode == Opcode::Plain && code_.attribute_of(view) != 0 &&
        code_.opcode_of(in[0]) == Opcode::ArgumentView)
      return dense(in[0], code_.shape_of_view(in[0]).value());
    Found source = of(in[0]);
    if (!source || opcode == Opcode::Stored) return source;
    if (opcode == Opcode::Plain) return code_.attribute_of(view) == 0 ? source : Found();
    if (opcode == Opcode::Component) return component(*source, code_.attribute_of(view));
    const std::optional<Registers> extents = code_.entries(in[opcode == Opcode::Slice ? 2 : 1]);
    if (!extents) return std::nullopt;
    switch (opcode) {
      case Opcode::Broadcast: return broadcast(*source, *extents, in);
      case Opcode::Reshape: return reshape(*source, *extents);
      case Opcode::Slice:
        return slice(*source, list(in[1], *extents), *extents, list(in[3], *extents));
      case Opcode::Gather: return gather(*source, *extents, in);
      case Opcode::Windows: return windows(*source, *extents, in);
      default: return AffineView{source->memory, source->offset, *extents, source->strides};
    }
  }

 private:
  Register times(Register a, Register b) { return code_(IntegerOp::Multiply, {a, b}); }
  Registers list(Register all, const Registers& like) {
    return code_.spread(all, std::ssize(like));
  }
  bool is_one(Register extent) { return code_.value_of(extent) == 1; }

  Found dense(Register memory, Register shape) {
    const std::optional<Registers> extents = code_.entries(shape);
    if (!extents) return std::nullopt;
    Registers strides(extents->size(), one_);
    for (size_t axis = strides.size(); axis-- > 1;)
      strides[axis - 1] = times(strides[axis], (*extents)[axis]);
    return AffineView{memory, zero_, *extents, strides};
  }

  Found with_aligned_rows(Register memory) {
    Found view = dense(memory, code_.operands_of(memory)[0]);
    const int64_t bytes = code_.attribute_of(memory);
    if (!view || view->extents.size() < 2 ||
        code_.value_of(view->extents.back()).value_or(INT64_MAX) <
            runtime::shortest_padded_row / bytes)
      return view;
    for (int64_t axis = 0; axis + 1 < std::ssize(view->strides); ++axis)
      view->strides[axis] = code_(
          IntegerOp::Divide, {code_.emit(Opcode::Stride, {memory}, axis, 1), code_.scalar(bytes)});
    return view;
  }

  Found counter(Register memory) {
    Found view = dense(memory, code_.operands_of(memory)[0]);
    if (!view) return view;
    std::ranges::fill(view->strides, zero_);
    view->strides[code_.attribute_of(memory)] = one_;
    return view;
  }

  AffineView component(AffineView view, int64_t part) {
    const Register two = code_.scalar(2);
    view.offset = code_(IntegerOp::Add, {times(view.offset, two), code_.scalar(part)});
    for (Register& stride : view.strides) stride = times(stride, two);
    return view;
  }

  AffineView broadcast(const AffineView& source, const Registers& extents, const Registers& in) {
    AffineView view{source.memory, source.offset, extents, Registers(extents.size(), zero_)};
    for (size_t from = 0; from < source.extents.size(); ++from) {
      const int64_t to = in.size() > 2
                             ? code_.value_of(list(in[2], source.extents)[from]).value()
                             : static_cast<int64_t>(extents.size() - source.extents.size() + from);
      if (to < 0 || is_one(source.extents[from])) continue;
      const Register expands = code_(IntegerOp::Equal, {source.extents[from], one_});
      view.strides[to] = source.extents[from] == extents[to]
                             ? source.strides[from]
                             : code_(IntegerOp::Select, {expands, zero_, source.strides[from]});
    }
    return view;
  }

  /// Each new axis must lie within one run of the old ones.
  Found reshape(const AffineView& source, const Registers& extents) {
    struct Run {
      Register stride;
      Register length;
      Register end;  // the stride of an axis that would continue it
    };
    std::vector<Run> runs;
    for (size_t axis = source.extents.size(); axis-- > 0;) {
      const Register extent = source.extents[axis];
      const Register stride = source.strides[axis];
      if (is_one(extent)) continue;
      if (runs.empty() || runs.back().end != stride) runs.push_back({stride, one_});
      runs.back().length = times(runs.back().length, extent);
      runs.back().end = times(stride, extent);
    }
    if (runs.empty()) runs.push_back({one_, one_});
    AffineView view{source.memory, source.offset, extents, extents};
    auto run = runs.begin();
    Register taken = one_;
    Register stride = run->stride;
    for (size_t axis = extents.size(); axis-- > 0;) {
      view.strides[axis] = stride;
      stride = times(stride, extents[axis]);
      taken = times(taken, extents[axis]);
      if (taken != run->length || run + 1 == runs.end()) continue;
      stride = (++run)->stride;
      taken = one_;
    }
    return run + 1 == runs.end() ? Found(view) : std::nullopt;
  }

  AffineView slice(AffineView view, const Registers& starts, const Registers& extents,
                   const Registers& steps) {
    for (size_t axis = 0; axis < extents.size(); ++axis) {
      view.offset = code_(IntegerOp::Add, {view.offset, times(starts[axis], view.strides[axis])});
      view.strides[axis] = times(view.strides[axis], steps[axis]);
    }
    view.extents = extents;
    return view;
  }

  /// With one index, it is a slice.
  Found gather(const AffineView& source, const Registers& batch, const Registers& in) {
    if (!std::ranges::all_of(batch, [&](Register extent) { return is_one(extent); }))
      return std::nullopt;
    const Registers sizes = list(in[3], source.extents);
    const Registers axes = code_.entries(in[2]).value();
    Registers starts(sizes.size(), zero_);
    for (size_t i = 0; i < axes.size(); ++i) {
      const int64_t axis = code_.value_of(axes[i]).value();
      const Register index = in.size() == 5 ? list(in[4], axes)[i] : code_.spread(in[4 + i], 1)[0];
      const Register last = code_(IntegerOp::Subtract, {source.extents[axis], sizes[axis]});
      starts[axis] = code_(IntegerOp::Minimum, {code_(IntegerOp::Maximum, {index, zero_}), last});
    }
    AffineView view = slice(source, starts, sizes, Registers(sizes.size(), one_));
    view.extents.insert(view.extents.begin(), batch.size(), one_);
    view.strides.insert(view.strides.begin(), batch.size(), zero_);
    return view;
  }

  AffineView windows(const AffineView& source, const Registers& extents, const Registers& in) {
    AffineView view{source.memory, source.offset, extents, {}};
    for (const Register steps : {in[2], in[3]})
      for (size_t axis = 0; axis < source.strides.size(); ++axis)
        view.strides.push_back(times(source.strides[axis], list(steps, source.strides)[axis]));
    return view;
  }

  Assembler& code_;
  Register zero_;
  Register one_;
};

}  // namespace

std::optional<AffineView> affine_view(Assembler& code, Register view) {
  return Evaluation(code).of(view);
}

bool are_one_run(Assembler& code, Register outer_stride, Register stride, Register extent) {
  return outer_stride == code(IntegerOp::Multiply, {stride, extent});
}

}  // namespace stride0
