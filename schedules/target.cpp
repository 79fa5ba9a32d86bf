#include "schedules/target.h"

#include <Halide.h>

#include "schedules/processors.h"
#include "support/error.h"

namespace stride0 {
namespace {

using Feature = Halide::Target;

Halide::Target resolve(const std::string& text) {
  const Halide::Target host = Halide::get_host_target();
  if (text == "cuda" || text == "opencl")
    return Halide::Target(host.os, host.arch, host.bits,
                          {text == "cuda" ? Feature::CUDA : Feature::OpenCL});
  const Halide::Target target = Halide::Target::validate_target_string(text) && !text.empty()
                                    ? Halide::Target(text)
                                    : Halide::Target();
  if (target.has_unknowns())
    throw UsageError(str("--target ", text,
                         ": expected host, cuda, opencl, or a Halide target such as "
                         "x86-64-linux-avx2 or arm-64-linux"));
  const bool other_gpu = target.has_gpu_feature() &&
                         target.has_feature(Feature::CUDA) == target.has_feature(Feature::OpenCL);
  if (target.os != Feature::Linux || target.bits != 64 ||
      (target.arch != Feature::X86 && target.arch != Feature::ARM) || other_gpu)
    throw UsageError(
        str("--target ", text,
            ": only x86-64-linux and arm-64-linux are supported, alone or with cuda or opencl"));
  if (target.features_any_of({Feature::Debug, Feature::Profile, Feature::ProfileByTimer,
                              Feature::UserContext, Feature::JIT, Feature::CPlusPlusMangling,
                              Feature::TraceLoads, Feature::TraceStores, Feature::TraceRealizations,
                              Feature::TracePipeline, Feature::MSAN}))
    throw UsageError(str(
        "--target ", text,
        ": it has a feature that needs Halide's runtime, which stride0's libraries do not carry"));
  return target;
}

}  // namespace

Target Target::parse(const std::string& text) {
  Halide::Target halide = resolve(text);
  Target target;
  target.arm = halide.arch == Feature::ARM;
  if (halide.features_any_of({Feature::AVX512, Feature::AVX512_Skylake, Feature::AVX512_Cannonlake,
                              Feature::AVX512_SapphireRapids, Feature::AVX512_Zen4,
                              Feature::AVX512_Zen5})) {
    halide.set_features({Feature::AVX512, Feature::AVX512_Skylake, Feature::AVX2});
    target.level = runtime::Avx512;
    target.vector_bytes = 64;
  } else if (halide.has_feature(Feature::AVX2)) {
    target.level = runtime::Avx2;
    target.vector_bytes = 32;
  }
  if (halide.has_feature(Feature::AVX2))
    halide.set_features({Feature::AVX, Feature::FMA, Feature::F16C, Feature::SSE41});
  if (halide.has_feature(Feature::OpenCL)) {
    target.device = Device::OpenCl;
    halide.set_feature(Feature::CLDoubles);
  }
  if (halide.has_feature(Feature::CUDA)) {
    target.device = Device::Cuda;
    // Newer cards compile this PTX when they load it.
    if (halide.get_cuda_capability_lower_bound() < 70)
      halide.set_feature(Feature::CUDACapability70);
  }
  target.name = halide.to_string();
  return fitted_to(with_shipped_processors({}), target);
}

std::vector<Target> Target::parse_list(const std::string& text) {
  std::vector<Target> targets;
  for (const std::string& part : split(text.empty() ? "?" : text, ','))
    targets.push_back(parse(part));
  std::ranges::stable_sort(targets, std::greater(), &Target::level);
  if (targets.size() > 1 &&
      (std::ranges::adjacent_find(targets, {}, &Target::level) != targets.end() ||
       std::ranges::any_of(targets,
                           [](const Target& target) { return target.arm || target.is_gpu(); })))
    throw UsageError(
        str("--target ", text,
            ": several targets must be different x86 levels: AVX-512, AVX2 or neither"));
  return targets;
}

bool Target::runs_here() const {
  return arm == (Halide::get_host_target().arch == Feature::ARM) &&
         level <= runtime::machine().level;
}

}  // namespace stride0
