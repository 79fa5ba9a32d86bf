// The stock library beside Eigen's tensor broadcasting, with the same number of threads.
#define EIGEN_USE_THREADS
#include <stock.h>

#include <unsupported/Eigen/CXX11/Tensor>

#include "bench/contest.h"
#include "runtime/machine.h"

namespace stride0 {
namespace {

using Matrix = Eigen::TensorMap<Eigen::Tensor<float, 2, Eigen::RowMajor>>;

void add_sum(const std::string& shapes) {
  add_contest("add_f32/" + shapes, [=](benchmark::State& state) {
    const Call call(STRIDE0_BENCH "/dynamic.mlir", "add", shapes);
    const auto matrix = [&](int index) {
      const DLTensor& tensor = *call.harness().tensors()[index];
      return Matrix(static_cast<float*>(tensor.data), tensor.shape[0], tensor.shape[1]);
    };
    Matrix sum = matrix(2);
    const auto expanded = [&](const Matrix& operand) {
      return operand.broadcast(Eigen::array<Eigen::Index, 2>{
          sum.dimension(0) / operand.dimension(0), sum.dimension(1) / operand.dimension(1)});
    };
    const Matrix a = matrix(0);
    const Matrix b = matrix(1);
    Eigen::ThreadPool pool(runtime::machine().threads);
    const Eigen::ThreadPoolDevice threads(&pool, pool.NumThreads());
    const auto eigen = [&](auto&& target) {
      if (a.size() == sum.size()) {
        target = a + expanded(b);
      } else {
        target = expanded(a) + expanded(b);
      }
    };
    contest(state, {call.of("stock", stock_add_f32),
                    {"eigen", [&] { eigen(sum); }},
                    {"eigen", [&] { eigen(sum.device(threads)); }}});
  });
}

}  // namespace
}  // namespace stride0

int main(int argc, char** argv) {
  for (const char* const shapes : {"64x768,1x768", "64x768,64x1", "256x1,1x256", "16384x3,1x3",
                                   "16384x2048,1x2048", "16384x2048,16384x1"})
    stride0::add_sum(shapes);
  return stride0::run_contests(argc, argv);
}
