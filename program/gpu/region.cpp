#include "program/gpu/region.h"

#include <algorithm>

#include "program/gpu/row_regions.h"
#include "program/gpu/stencils.h"

namespace stride0 {

std::vector<GpuRegion> form_gpu_regions(std::vector<Draft>& drafts, Assembler& code,
                                        const Expressions& expressions) {
  Readers readers;
  for (const Draft& draft : drafts) {
    for (const Register memory : draft.reads) ++readers[memory];
    // What is updated where it lies must be there.
    for (const Register memory : draft.writes)
      if (draft.kind == runtime::StageKind::Scatter || draft.kind == runtime::StageKind::Solve ||
          runtime::is_control_flow(draft.kind))
        ++readers[memory];
  }
  std::map<Register, int> writers;
  for (const Draft& draft : drafts)
    for (const Register memory : draft.writes) ++writers[memory];

  std::vector<GpuRegion> regions = form_row_regions(drafts, readers, code, expressions);
  // Each kind takes what the earlier ones have left.
  for (const auto form : {form_stencils, join_pieces}) {
    std::vector<GpuRegion> all;
    size_t first = 0;
    const auto fill_up_to = [&](size_t end) {
      for (GpuRegion& region : form({std::span(drafts).subspan(first, end - first), readers,
                                     writers, code, expressions})) {
        region.first += first;
        all.push_back(std::move(region));
      }
    };
    for (GpuRegion& region : regions) {
      fill_up_to(region.first);
      first = region.first + region.count;
      all.push_back(std::move(region));
    }
    fill_up_to(drafts.size());
    regions = std::move(all);
  }
  return regions;
}

}  // namespace stride0
