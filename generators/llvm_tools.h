// What every use of LLVM's back ends needs.
#pragma once

#include <llvm/MC/TargetRegistry.h>
#include <llvm/Target/TargetMachine.h>

namespace stride0 {

const llvm::Target& back_end(const llvm::Triple& triple);

/// `pipeline` is spelled as for LLVM's `opt -passes`.
void run_passes(llvm::Module& module, llvm::TargetMachine& machine, llvm::StringRef pipeline);

void run_passes(llvm::Function& function, llvm::TargetMachine& machine, llvm::StringRef pipeline);

std::string machine_code(llvm::Module& module, llvm::TargetMachine& machine,
                         llvm::CodeGenFileType form);

}  // namespace stride0
