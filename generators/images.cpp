#include "generators/images.h"

#include <llvm/ExecutionEngine/JITLink/JITLink.h>
#include <llvm/ExecutionEngine/JITLink/aarch64.h>
#include <llvm/ExecutionEngine/JITLink/x86_64.h>

#include <cstring>

#include "runtime/image.h"

namespace stride0 {
namespace {

namespace jitlink = llvm::jitlink;
using runtime::Relocation;

class Image {
 public:
  /// Gives its place.
  template <typename T>
  int64_t add(std::span<const T> items, size_t alignment = alignof(T)) {
    const size_t place = llvm::alignTo(bytes_.size(), alignment);
    put(place, {reinterpret_cast<const char*>(items.data()), items.size_bytes()});
    return static_cast<int64_t>(place);
  }
  int64_t add_text(llvm::StringRef text) {
    return add<char>({text.str().c_str(), text.size() + 1});
  }
  void put(size_t place, std::string_view bytes) {
    bytes_.resize(std::max(bytes_.size(), place + bytes.size()));
    bytes_.replace(place, bytes.size(), bytes);
  }
  void point(size_t place, int64_t offset, llvm::StringRef symbol = "") {
    put(place, {reinterpret_cast<const char*>(&offset), sizeof offset});
    addresses_.emplace_back(place, symbol);
  }

  std::string finish(int64_t entry, bool is_code) && {
    std::vector<Relocation> relocations;
    relocations.reserve(addresses_.size());
    for (const auto& [place, symbol] : addresses_)
      relocations.push_back({place, symbol.empty() ? Relocation::own : add_text(symbol)});
    const runtime::ImageEnd end{add<Relocation>(relocations), std::ssize(relocations), entry,
                                is_code ? 1 : 0};
    add<runtime::ImageEnd>({&end, 1});
    return std::move(bytes_);
  }

 private:
  std::string bytes_;
  std::vector<std::pair<int64_t, std::string>> addresses_;
};

/// Has LLVM link an object here, and notes the outcome.
class Linker : public jitlink::JITLinkContext {
 public:
  struct Outcome {
    std::string image;
    std::string error;
    std::unique_ptr<jitlink::InProcessMemoryManager> memory =
        llvm::cantFail(jitlink::InProcessMemoryManager::Create());
  };

  Linker(std::string entry, Outcome& outcome)
      : JITLinkContext(nullptr), entry_(std::move(entry)), outcome_(outcome) {}

  jitlink::JITLinkMemoryManager& getMemoryManager() override { return *outcome_.memory; }
  void notifyFailed(llvm::Error error) override { outcome_.error = toString(std::move(error)); }
  llvm::Error notifyResolved(jitlink::LinkGraph& /*graph*/) override {
    return llvm::Error::success();
  }
  void notifyFinalized(jitlink::JITLinkMemoryManager::FinalizedAlloc memory) override {
    llvm::cantFail(outcome_.memory->deallocate(std::move(memory)));
  }

  void lookup(const LookupMap& symbols,
              std::unique_ptr<jitlink::JITLinkAsyncLookupContinuation> then) override {
    // No instruction can reach so far, so each such address stays in a word of its own.
    const llvm::orc::ExecutorAddr far(uint64_t{1} << 62);
    jitlink::AsyncLookupResult found;
    for (const auto& [name, flags] : symbols) found[name] = {far, llvm::JITSymbolFlags::Exported};
    then->run(std::move(found));
  }

  llvm::Error modifyPassConfig(jitlink::LinkGraph& /*graph*/,
                               jitlink::PassConfiguration& passes) override {
    // A kernel writes to none of its sections, so they can lie together.
    passes.PostPrunePasses.emplace_back([](jitlink::LinkGraph& graph) {
      for (jitlink::Section& section : graph.sections())
        section.setMemProt(llvm::orc::MemProt::Read);
      return llvm::Error::success();
    });
    passes.PostFixupPasses.emplace_back([this](jitlink::LinkGraph& graph) {
      outcome_.image = image_of(graph);
      return llvm::Error::success();
    });
    return llvm::Error::success();
  }

 private:
  std::string image_of(jitlink::LinkGraph& graph) const {
    const jitlink::Edge::Kind pointer = graph.getTargetTriple().isX86()
                                            ? jitlink::Edge::Kind{jitlink::x86_64::Pointer64}
                                            : jitlink::Edge::Kind{jitlink::aarch64::Pointer64};
    llvm::orc::ExecutorAddr base(UINT64_MAX);
    for (const jitlink::Block* block : graph.blocks()) base = std::min(base, block->getAddress());
    const auto place_of = [&](const auto& part) {
      return static_cast<int64_t>(part.getAddress() - base);
    };
    Image image;
    for (jitlink::Block* block : graph.blocks()) {
      image.put(place_of(*block), block->isZeroFill()
                                      ? std::string(block->getSize(), 0)
                                      : std::string(block->getContent().data(), block->getSize()));
      for (const jitlink::Edge& edge : block->edges()) {
        if (edge.getKind() != pointer) continue;
        const jitlink::Symbol& target = edge.getTarget();
        image.point(place_of(*block) + edge.getOffset(),
                    edge.getAddend() + (target.isExternal() ? 0 : place_of(target)),
                    target.isExternal() ? *target.getName() : "");
      }
    }
    return std::move(image).finish(place_of(*graph.findDefinedSymbolByName(graph.intern(entry_))),
                                   true);
  }

  std::string entry_;
  Outcome& outcome_;
};

int64_t add_variants(Image& image, const std::vector<Variant>& variants) {
  std::vector<stride0_variant> entries(variants.size());
  std::ranges::transform(variants, entries.begin(), &Variant::entry);
  const int64_t first = image.add<stride0_variant>(entries);
  for (size_t i = 0; i < variants.size(); ++i) {
    const size_t place = first + i * sizeof(stride0_variant);
    image.point(place + offsetof(stride0_variant, serves.access),
                image.add<stride0_access>(variants[i].access));
    image.point(place + offsetof(stride0_variant, serves.strides),
                image.add<int32_t>(variants[i].schedule.cell.strides));
  }
  return first;
}

}  // namespace

std::string code_image(std::string_view object, const std::string& symbol) {
  const auto copy = llvm::MemoryBuffer::getMemBufferCopy(object);  // which is aligned
  Linker::Outcome outcome;
  if (auto graph = jitlink::createLinkGraphFromObject(
          *copy, std::make_shared<llvm::orc::SymbolStringPool>())) {
    jitlink::link(std::move(*graph), std::make_unique<Linker>(symbol, outcome));
  } else {
    outcome.error = toString(graph.takeError());
  }
  if (!outcome.error.empty()) throw std::logic_error("cannot link a kernel: " + outcome.error);
  return outcome.image;
}

std::string tables_image(const Build& build) {
  const Program& program = build.program;
  const Tables tables(program);
  const stride0_function& function = tables.function();
  Image image;
  image.add<stride0_function>({&function, 1});
  image.point(offsetof(stride0_function, name), image.add_text(function.name));
  image.point(offsetof(stride0_function, id), image.add_text(function.id));
  if (build.device != Device::Cpu)
    image.point(offsetof(stride0_function, device), 0,
                build.device == Device::Cuda ? "stride0_cuda" : "stride0_opencl");
  if (function.solver != nullptr)
    image.point(offsetof(stride0_function, solver), 0, "stride0_solves");
  if (function.sorter != nullptr)
    image.point(offsetof(stride0_function, sorter), 0, "stride0_sorts");
  image.point(offsetof(stride0_function, parameters),
              image.add(std::span(function.parameters, function.arguments + function.results)));
  image.point(offsetof(stride0_function, instructions),
              image.add(std::span(function.instructions, function.instruction_count)));
  image.point(offsetof(stride0_function, pool), image.add<int64_t>(tables.pool()));
  image.point(offsetof(stride0_function, stages), image.add<stride0_stage>(program.stages));
  image.point(offsetof(stride0_function, processors),
              image.add<stride0_processor>(program.processors));
  image.point(offsetof(stride0_function, constants), image.add<char>(program.constants, 64));

  const int64_t messages = image.add(std::span(function.messages, program.messages.size()));
  image.point(offsetof(stride0_function, messages), messages);
  for (size_t i = 0; i < program.messages.size(); ++i)
    image.point(messages + i * sizeof(char*), image.add_text(program.messages[i]));

  std::vector kernels(function.kernels, function.kernels + function.kernel_count);
  for (size_t i = 0; i < kernels.size(); ++i)
    kernels[i].variant_count = static_cast<int32_t>(build.variants[i].size());
  const int64_t first = image.add<stride0_kernel>(kernels);
  image.point(offsetof(stride0_function, kernels), first);
  for (size_t i = 0; i < kernels.size(); ++i)
    image.point(first + i * sizeof(stride0_kernel) + offsetof(stride0_kernel, variants),
                add_variants(image, build.variants[i]));
  return std::move(image).finish(0, false);
}

}  // namespace stride0
