#include "runtime/cpu/crew.h"

#include <gtest/gtest.h>
#include <sched.h>

#include <thread>

namespace stride0::runtime {
namespace {

cpu_set_t affinity() {
  cpu_set_t mask;
  EXPECT_EQ(sched_getaffinity(0, sizeof mask, &mask), 0);
  return mask;
}

TEST(Crew, AThreadLeavesItsCoreAndKeepsItsAffinity) {
  const cpu_set_t before = affinity();
  if (CPU_COUNT(&before) < 2) GTEST_SKIP() << "there is only one core";
  int moves = 0;
  for (int i = 0; i < 20; ++i) {
    const int core = sched_getcpu();
    leave_core(core);
    moves += sched_getcpu() != core;
  }
  EXPECT_GT(moves, 10);  // the system may move it back
  const cpu_set_t after = affinity();
  EXPECT_TRUE(CPU_EQUAL(&before, &after));
}

TEST(Crew, APinnedThreadStays) {
  std::jthread([] {
    const int core = sched_getcpu();
    cpu_set_t pinned{};
    CPU_SET(core, &pinned);
    ASSERT_EQ(sched_setaffinity(0, sizeof pinned, &pinned), 0);
    leave_core(core);
    const cpu_set_t after = affinity();
    EXPECT_TRUE(CPU_EQUAL(&pinned, &after));
  }).join();
}

}  // namespace
}  // namespace stride0::runtime
