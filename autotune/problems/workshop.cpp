#include "autotune/problems/workshop.h"

#include <set>
#include <utility>

#include "generators/codegen.h"
#include "support/children.h"

namespace stride0 {

Path Workshop::file_of(const Order& order) const {
  return folder_.path() / code_name(symbol_of(*order.kernel, order.variant), order.has_transfers);
}

void Workshop::compile(const Order& order) const {
  if (!has(order))
    compile_variant(*order.kernel, order.variant, file_of(order), order.has_transfers);
}

void Workshop::warm_up(const Order& order) {
  if (!std::exchange(is_warm_, true)) compile(order);
}

void Workshop::build(const std::vector<Order>& orders) const {
  std::set<Path> files;
  std::vector<std::function<void()>> jobs;
  for (const Order& order : orders)
    if (!has(order) && files.insert(file_of(order)).second)
      jobs.emplace_back([&] { compile(order); });
  // What has failed is tried again when it is loaded, which gives the reason.
  if (jobs.size() > 1) try_in_children(jobs);
}

KernelCode Workshop::load(const Order& order) const {
  compile(order);
  return load_object(symbol_of(*order.kernel, order.variant), file_of(order), order.has_transfers);
}

}  // namespace stride0
