// The GPU's general family for maps. Threads take the elements in order, so neighbouring threads
// touch neighbouring memory. Each takes `unroll` vectors, and loads them all before it computes.
// A `flat` vector may run on into the next row, so rows of 3 or 49 get wide accesses too.
#include <bit>

#include "lowering/emit/grid_code.h"
#include "schedules/budget.h"

namespace stride0 {
namespace {

class Writer {
 public:
  Writer(GridCode& code, const Layout& layout)
      : code_(code), kernel_(code.kernel()), layout_(layout), grid_(layout.grid) {}

  void write() {
    const Expr count = given(grid_call.count);
    const Expr vectors = code_.let(count / word_of(grid_.vector));
    const Expr first = code_.let(
        GridCode::block() * word_of(int64_t{grid_.threads} * grid_.unroll) + GridCode::thread());
    code_.when(first < vectors, [&] {
      std::vector<Item> items;
      for (int iteration = 0; iteration < grid_.unroll; ++iteration) {
        const Expr number = code_.let(first + word_of(int64_t{iteration} * grid_.threads));
        const Expr exists =
            iteration == 0 ? Halide::Internal::const_true() : code_.let(number < vectors);
        // Past the end, its first vector is loaded again, so that no branch parts the loads.
        items.push_back(load(select(exists, number, first) * word_of(grid_.vector), grid_.vector));
        items.back().exists = exists;
      }
      for (const Item& item : items) code_.when(item.exists, [&] { finish(item); });
    });
    if (!grid_.flat) return;
    const Expr left_over = code_.let(vectors * word_of(grid_.vector) + first);
    code_.when(left_over < count, [&] { finish(load(left_over, 1)); });
  }

 private:
  struct Item {
    Vectors quotients;  // of its first element
    int lanes;
    std::vector<Vectors> inputs;  // as words, if the access is wide
    Expr exists;
  };

  [[nodiscard]] bool is_wide(size_t operand, int lanes) const {
    return lanes > 1 && (grid_.wide >> operand & 1) != 0;
  }
  Expr locate(size_t operand, const Vectors& quotients) {
    if (layout_.rank == 1 && layout_.access[operand].along != Along::Any)
      return Halide::cast<int32_t>(quotients[0]) * stride(operand);
    return code_.locate(operand, quotients, 0, Halide::Int(32));
  }
  [[nodiscard]] Expr stride(size_t operand) const {
    const Along along = layout_.access[operand].along;
    if (along == Along::Interleaved) return static_cast<int>(kernel_.results().size());
    const std::optional<int> fixed = fixed_stride(along);
    return fixed ? Expr(*fixed) : GridCode::term(operand, 0, Halide::Int(32));
  }

  Item load(const Expr& index, int lanes) {
    Item item{code_.quotients(index, 0, layout_.rank), lanes};
    for (size_t input = 0; input < kernel_.inputs.size(); ++input)
      item.inputs.push_back(is_wide(input, lanes)
                                ? code_.read_wide(input, locate(input, item.quotients), lanes)
                                : Vectors());
    const bool iterations = grid_.flat && layout_.rank > 1 && lanes > 1;
    const int piece = iterations ? layout_.columns + 1 : lanes;
    for (int lane = 0; lane < lanes; lane += piece) {
      const Vectors first =
          lane == 0 ? item.quotients
                    : code_.quotients(item.quotients[0] + word_of(lane), 0, layout_.rank);
      if (iterations) {
        load_from_two_rows(item, first, piece);
      } else {
        load_from_one_row(item, first);
      }
    }
    return item;
  }

  void load_from_one_row(Item& item, const Vectors& first) {
    for (size_t input = 0; input < item.inputs.size(); ++input) {
      if (is_wide(input, item.lanes)) continue;
      const Expr index = locate(input, first);
      Vectors& values = item.inputs[input];
      const bool expands = layout_.access[input].along == Along::Expands;
      for (int lane = 0; lane < item.lanes; ++lane)
        values.push_back(expands && lane > 0 ? values[0]
                                             : code_.read(input, index + lane * stride(input)));
    }
  }

  /// The piece is so short that each element is in the row of the first, or in that of the last.
  void load_from_two_rows(Item& item, const Vectors& first, int piece) {
    const Vectors last = code_.quotients(first[0] + word_of(piece - 1), 0, layout_.rank);
    const Expr in_first_row =
        code_.let((first[1] + word_of(1)) * given(grid_call.extents[0]) - first[0]);
    for (size_t input = 0; input < item.inputs.size(); ++input) {
      if (is_wide(input, item.lanes)) continue;
      const Expr begin = locate(input, first);
      const Expr end = locate(input, last);
      const Vectors ends = {code_.read(input, begin), code_.read(input, end)};
      item.inputs[input].push_back(ends[0]);
      for (int lane = 1; lane + 1 < piece; ++lane) {
        const Expr is_early = word_of(lane) < in_first_row;
        item.inputs[input].push_back(
            layout_.access[input].along == Along::Expands
                ? select(is_early, ends[0], ends[1])
                : code_.read(input, select(is_early, begin + lane * stride(input),
                                           end - (piece - 1 - lane) * stride(input))));
      }
      item.inputs[input].push_back(ends[1]);
    }
  }

  void finish(const Item& item) {
    std::vector<Vectors> inputs = item.inputs;
    for (size_t input = 0; input < inputs.size(); ++input)
      if (is_wide(input, item.lanes))
        inputs[input] = code_.unpack(input, inputs[input], item.lanes);
    const bool joint = layout_.path == runtime::Interleaving && item.lanes > 1;
    std::vector<Vectors> outputs(joint ? 1 : kernel_.results().size());
    for (int lane = 0; lane < item.lanes; ++lane) {
      Vectors own;
      for (const Vectors& input : inputs) own.push_back(input[lane]);
      const Expr position = given(grid_call.first) + item.quotients[0] + word_of(lane);
      const Vectors results = code_.compute(kernel_.map(), kernel_.map().outputs, own, position);
      for (size_t i = 0; i < results.size(); ++i) outputs[joint ? 0 : i].push_back(results[i]);
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      const size_t operand = inputs.size() + i;
      if (item.lanes > 1) {
        code_.write_wide(operand, locate(operand, item.quotients), outputs[i]);
      } else {
        code_.write(operand, locate(operand, item.quotients), outputs[i][0]);
      }
    }
  }

  GridCode& code_;
  const Kernel& kernel_;
  const Layout& layout_;
  const stride0_grid& grid_;
};

class Grid final : public GpuFamily {
  [[nodiscard]] std::string_view name() const override { return "grid"; }
  [[nodiscard]] std::string_view purpose() const override {
    return "a flat grid of threads with coalesced accesses";
  }
  [[nodiscard]] bool reduces() const override { return false; }
  [[nodiscard]] bool applies(const Problem& problem) const override {
    return problem.target.is_gpu() && problem.kernel.is_elementwise();
  }
  [[nodiscard]] bool writes_statements() const override { return true; }

  /// The most elements of which no operand that moves along a row has over 128 bits.
  [[nodiscard]] static int usual_vector(const Problem& problem) {
    const std::vector<Element> types = problem.kernel.operands();
    int bytes = 1;
    for (size_t i = 0; i < types.size(); ++i) {
      const auto [along, across] = problem.pattern.access[i];
      if (along == Along::Dense && across != Across::Repeats)
        bytes = std::max(bytes, bytes_of(types[i]));
    }
    if (problem.outputs_are(Along::Interleaved))
      bytes = std::max(bytes, runtime::wide_alignment(static_cast<int>(
                                  problem.kernel.results().size() * bytes_of(types.back()))));
    return std::max(16 / bytes, 2);
  }

  /// The bytes that a thread has in flight for each element.
  [[nodiscard]] static int streamed_bytes(const Problem& problem) {
    int bytes = 0;
    for (size_t i = 0; i < problem.kernel.inputs.size(); ++i)
      if (const auto [along, across] = problem.pattern.access[i];
          along != Along::Expands && across != Across::Repeats)
        bytes += bytes_of(problem.kernel.inputs[i]);
    return bytes;
  }

  [[nodiscard]] static Schedule with_unrolling(const Problem& problem, Schedule schedule) {
    const int bytes = std::max(streamed_bytes(problem), 2) * schedule.vector;
    schedule.unroll = problem.target.device == Device::Cuda && !problem.kernel.loops()
                          ? static_cast<int>(std::bit_floor(std::clamp(32U / bytes, 1U, 4U)))
                          : 1;
    while (schedule.unroll > 1 &&
           (schedule.vector * schedule.unroll > 16 ||
            !Budget(problem).shared_by(2).allows(schedule.vector * schedule.unroll)))
      schedule.unroll /= 2;
    return schedule;
  }

  [[nodiscard]] std::vector<Schedule> untuned(const Problem& problem,
                                              bool static_inner) const override {
    if (problem.is_general() && problem.pattern.axes == runtime::max_kernel_rank)
      return {{.family = "grid", .group = 256}};
    std::vector<Schedule> schedules;
    for (const int flat : {0, 1}) {
      Schedule wide{.family = "grid", .vector = usual_vector(problem), .flat = flat, .group = 256};
      while (wide.vector > 2 && !Budget(problem).allows(wide.vector)) wide.vector /= 2;
      // A flat vector costs nothing more along one axis, and nothing is gained by it where all
      // rows are whole vectors.
      const bool is_idle =
          flat != 0 ? static_inner && !schedules.empty() : problem.pattern.axes == 1;
      if (!is_idle && allows(problem, wide)) schedules.push_back(with_unrolling(problem, wide));
    }
    schedules.push_back(with_unrolling(problem, {.family = "grid", .group = 256}));
    return schedules;
  }
  [[nodiscard]] Schedule start(const Problem& problem) const override {
    return untuned(problem, true).front();
  }
  [[nodiscard]] std::vector<Knob> knobs(const Problem& /*problem*/) const override {
    return {{&Schedule::vector, {1, 2, 4, 8, 16}},
            {&Schedule::unroll, {1, 2, 4, 8}},
            {&Schedule::flat, {0, 1}},
            {&Schedule::group, {128, 256, 512}}};
  }
  [[nodiscard]] bool allows(const Problem& problem, const Schedule& schedule) const override {
    // Each element's loop would wait for the last one's.
    if (schedule.vector * schedule.unroll > (problem.kernel.loops() ? 1 : 32)) return false;
    if (schedule.vector == 1) return schedule.flat == 0;
    const auto outputs = std::span(problem.pattern.access).subspan(problem.kernel.inputs.size());
    const bool are_packed =
        std::ranges::count(outputs, Across::Packed, &Access::across) == std::ssize(outputs) &&
        problem.row_holds(2);
    return problem.target.device == Device::Cuda &&
           (problem.outputs_are(Along::Dense) || problem.outputs_are(Along::Interleaved)) &&
           (schedule.flat != 0 ? are_packed : problem.pattern.inner % schedule.vector == 0) &&
           Budget(problem).allows(schedule.vector);
  }

  [[nodiscard]] Layout layout(const Problem& problem, const Schedule& schedule) const override {
    const bool joint = schedule.vector > 1 && problem.outputs_are(Along::Interleaved);
    Layout layout{.access = problem.any_rows(),
                  .path = joint ? runtime::Interleaving : runtime::Direct,
                  .rank = problem.pattern.axes,
                  .columns = schedule.vector,
                  .grid = {runtime::GridForm::Elements, schedule.group, schedule.vector,
                           schedule.unroll, 0, schedule.flat != 0}};
    if (schedule.flat != 0) {
      while (!problem.row_holds(layout.columns - 1)) layout.columns /= 2;
      --layout.columns;
    }
    for (size_t i = 0; i < layout.access.size(); ++i) {
      Access& operand = layout.access[i];
      const bool is_joint = joint && operand.along == Along::Interleaved;
      if (!is_joint && operand.along != Along::Expands && operand.along != Along::Dense)
        operand.along = Along::Any;
      const bool is_wide =
          schedule.vector > 1 && !problem.kernel.is_table(i) &&
          (is_joint ? i == problem.kernel.inputs.size() : operand.along == Along::Dense) &&
          (schedule.flat == 0 || problem.pattern.access[i].across == Across::Packed);
      if (!is_wide) continue;
      layout.grid.wide |= uint64_t{1} << i;
      if (schedule.flat != 0) operand.across = Across::Packed;
    }
    return layout;
  }

  void write(GridCode& code, const Schedule& /*schedule*/, const Layout& layout,
             int /*pass*/) const override {
    Writer(code, layout).write();
  }
};

}  // namespace

const GpuFamily& grid_family() {
  static const Grid family;
  return family;
}

}  // namespace stride0
