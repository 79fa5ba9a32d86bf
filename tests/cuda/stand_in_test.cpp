// The stand-in must fail where the driver would, or the tests that run on it prove nothing.
#include <dlfcn.h>
#include <gmock/gmock.h>

#include <array>
#include <bit>
#include <cfenv>
#include <cstdint>
#include <string>
#include <thread>
#include <vector>

#include "tests/cuda/counts.h"
#include "tests/cuda/failure.h"

namespace stride0::stand_in {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

/// Every parameter of the driver is an integer or a pointer, so each fits a word.
using Word = uint64_t;

template <typename T>
Word word(T value) {
  if constexpr (std::is_pointer_v<T>)
    return reinterpret_cast<Word>(value);
  else
    return value;
}

template <typename... Arguments>
int cu(const char* entry, Arguments... arguments) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  using Entry = int (*)(decltype(word(arguments))...);
  return reinterpret_cast<Entry>(dlsym(library, entry))(word(arguments)...);
}

/// Calls an entry whose first parameter receives the answer.
template <typename... Arguments>
Word get(const char* entry, Arguments... arguments) {
  Word answer = 0;
  EXPECT_EQ(cu(entry, &answer, arguments...), Success) << entry;
  return answer;
}

/// In `body`, %a is the argument, %t the thread's index, and %x goes to word %t of the argument.
std::string kernel(const std::string& body, const std::string& declarations = "",
                   const std::string& directives = "") {
  return ".version 7.0\n.target sm_70\n.address_size 64\n" + declarations +
         "\n.visible .entry k(.param .align 8 .b8 call[8]) " + directives + R"( {
    .reg .b64 %a, %x, %y; .reg .b32 %t, %r, %s; .reg .b16 %h; .reg .pred %p;
    ld.param.b64 %a, [call]; mov.u32 %t, %tid.x; mov.b64 %x, 0; mov.b32 %r, 0; mov.b16 %h, 0;
    )" + body +
         "\nmad.wide.u32 %a, %t, 8, %a; st.global.b64 [%a], %x; ret; }";
}

struct Shape {
  uint32_t threads = 1;
  uint32_t shared_bytes = 0;
  std::array<uint32_t, 3> grid = {1, 1, 1};
  uint32_t threads_z = 1;
};

class StandIn : public testing::Test {
 protected:
  static constexpr int words = 64;
  static constexpr int non_blocking = 1;
  static constexpr int global_capture = 0;

  void SetUp() override {
    ASSERT_EQ(cu("cuInit", 0), Success);
    restart();
  }

  void restart() {
    for (const int device : {0, 1}) cu("cuDevicePrimaryCtxReset_v2", device);
    context = get("cuDevicePrimaryCtxRetain", 0);
    cu("cuCtxSetCurrent", context);
    memory = get("cuMemAlloc_v2", 8 * words);
    stream = get("cuStreamCreate", non_blocking);
  }

  static Word load(const std::string& ptx) {
    return get("cuModuleGetFunction", get("cuModuleLoadData", ptx.c_str()), "k");
  }

  static int launch(Word function, Word argument, Shape shape = {}, Word on = 0) {
    void* arguments[] = {&argument};
    return cu("cuLaunchKernel", function, shape.grid[0], shape.grid[1], shape.grid[2],
              shape.threads, 1, shape.threads_z, shape.shared_bytes, on, &arguments[0], 0);
  }

  static std::vector<Word> read(Word address, size_t count = 1) {
    std::vector<Word> values(count);
    EXPECT_EQ(cu("cuMemcpyDtoH_v2", values.data(), address, 8 * count), Success);
    return values;
  }

  std::vector<Word> run(const std::string& ptx, Shape shape = {}) {
    EXPECT_EQ(launch(load(ptx), memory, shape), Success);
    return read(memory, shape.threads);
  }

  template <typename Action>
  static void expect_failure(Result result, const char* reason, Action action) {
    testing::internal::CaptureStderr();
    const int returned = action();
    EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr(reason));
    EXPECT_EQ(returned, result) << reason;
  }

  /// The launches have been accepted, and the fault comes when they run.
  void expect_fault(Result result, const char* reason) {
    expect_failure(result, reason, [] { return cu("cuCtxSynchronize"); });
    restart();
  }

  void expect_fault(Result result, const char* reason, const std::string& body, Shape shape = {}) {
    SCOPED_TRACE(body);
    EXPECT_EQ(launch(load(kernel(body)), memory, shape), Success);
    expect_fault(result, reason);
  }

  static void expect_invalid(const char* reason, const std::string& ptx) {
    Word loaded = 0;
    expect_failure(InvalidPtx, reason,
                   [&] { return cu("cuModuleLoadData", &loaded, ptx.c_str()); });
  }

  static Word create_pool(Word release_threshold) {
    const std::array<int, 22> properties = {1, 0, 1, 0};
    const Word pool = get("cuMemPoolCreate", properties.data());
    EXPECT_EQ(cu("cuMemPoolSetAttribute", pool, 4, &release_threshold), Success);
    return pool;
  }

  static Word free_bytes() {
    Word total = 0;
    return get("cuMemGetInfo_v2", &total);
  }

  Word context = 0;
  Word memory = 0;
  Word stream = 0;
};

TEST_F(StandIn, InstructionsGiveTheDocumentedValues) {
  // Each leaves its result in one of %x, %r and %h.
  const std::vector<std::pair<std::string, Word>> cases = {
      {"prmt.b32 %r, 0x11228344, 0x55667788, 0x7410U;", 0x55888344},
      {"prmt.b32 %r, 0x80, 0, 0x7770U;", 0x80},
      {"prmt.b32 %r, 0x7f80, 0, 0x9880U;", 0x00ffff80},
      {"bfe.u32 %r, 0xf80, 4, 8;", 0xf8},
      {"bfe.s32 %r, 0xf80, 4, 8;", 0xfffffff8},
      {"bfe.s32 %r, 0x80000000, 28, 8;", 0xfffffff8},
      {"bfe.s32 %r, -1, 4, 0;", 0},
      {"bfi.b32 %r, 0xabc, 0x11111111, 24, 12;", 0xbc111111},
      {"shf.l.wrap.b32 %r, 0xa0000000, 1, 36;", 0x1a},
      {"shf.r.clamp.b32 %r, 1, 2, 36;", 2},
      {"shl.b32 %r, 1, 32;", 0},
      {"shr.s16 %h, 0x8000, 99;", 0xffff},
      {"shr.u64 %x, -1, 64;", 0},
      {"clz.b64 %r, 1;", 63},
      {"popc.b32 %r, -2;", 31},
      {"brev.b32 %r, 6;", 0x60000000},
      {"mul.wide.s32 %x, -2, 0x40000000;", 0xffffffff80000000},
      {"mul.wide.u16 %r, -1, 2;", 0x1fffe},
      {"mul.hi.s64 %x, -1, 5;", ~Word{0}},
      {"mul.hi.u64 %x, -1, 5;", 4},
      {"mad.lo.s32 %r, 0x10000, 0x10001, 7;", 0x10007},
      {"div.s32 %r, 0x80000000, -1;", 0x80000000},
      {"rem.s32 %r, -7, 2;", 0xffffffff},
      {"add.cc.u32 %s, -1, 1; addc.u32 %r, 2, 3;", 6},
      {"sub.cc.u32 %s, 0, 1; subc.u32 %r, 5, 3;", 1},
      {"mad.lo.cc.u32 %s, -1, 3, 3; madc.hi.u32 %r, -1, 3, 10;", 13},
      {"mov.b64 %x, {1, 2};", 0x200000001},
      {"{ .reg .b16 low; mov.b32 {low, %h}, 0x12345678; }", 0x1234},
      {"mov.b64 {_, %r}, 0x1234567800000000;", 0x12345678},
      {"st.global.b8 [%a+1], 0x80; ld.global.s8 %r, [%a+1];", 0xffffff80},
      {"st.v2.b32 [%a], {1, 2}; ld.global.nc.L1::no_allocate.v2.b32 {%s, %r}, [%a];", 2},
      {"cvt.s32.s8 %r, 0x180;", 0xffffff80},
      {"cvt.sat.u8.s32 %h, -5;", 0},
      {"cvt.rzi.s32.f32 %r, 0f4F800000;", 0x7fffffff},
      {"cvt.rzi.u32.f32 %r, 0fBFC00000;", 0},
      {"cvt.rzi.s32.f32 %r, 0f7FC00000;", 0},
      {"cvt.rzi.s64.f32 %x, 0f7FC00000;", 0x8000000000000000},
      {"cvt.rni.s32.f32 %r, 0f40200000;", 2},
      {"cvt.rmi.f32.f32 %r, 0fBF000000;", 0xbf800000},
      {"cvt.rz.f32.u32 %r, -1;", 0x4f7fffff},
      {"cvt.sat.f32.f32 %r, 0f7FC00000;", 0},
      {"cvt.rn.f16.f32 %h, 0f477FF000;", 0x7c00},
      {"cvt.rn.f16.f64 %h, 0d3FF0020000000001;", 0x3c01},
      {"cvt.f32.f16 %r, 1;", 0x33800000},
      {"add.rn.f16x2 %r, 0x3c004000, 0x3c004000;", 0x40004400},
      {"add.rn.f32 %r, 0fFFC00001, 0f3F800000;", 0x7fffffff},
      {"add.rp.f32 %r, 0f3F800000, 0f00000001;", 0x3f800001},
      {"add.rn.ftz.f32 %r, 0f00400000, 0f00400000;", 0},
      {"fma.rn.f32 %r, 0f3F800001, 0f3F800001, 0fBF800002;", 0x28800000},
      {"div.rz.f32 %r, 0f3F800000, 0f40400000;", 0x3eaaaaaa},
      {"rcp.approx.ftz.f64 %x, 0d4008000000000000;", 0x3fd5555500000000},
      {"min.f32 %r, 0f00000000, 0f80000000;", 0x80000000},
      {"max.f32 %r, 0f7FC00000, 0fBF800000;", 0xbf800000},
      {"copysign.f32 %r, 0f80000000, 0f3F800000;", 0xbf800000},
      {"setp.ne.f32 %p, 0f7FC00000, 0f00000000; selp.b32 %r, 1, 2, %p;", 2},
      {"setp.ltu.f32 %p, 0f7FC00000, 0f00000000; selp.b32 %r, 1, 2, %p;", 1},
      {"setp.lt.s16 %p, 0x8000, 0; not.pred %p, %p; @!%p mov.b32 %r, 1; @%p mov.b32 %r, 2;", 1},
      {"setp.lt.f16x2 _|%p, 0x3c004000, 0x40003c00; selp.b32 %r, 1, 2, %p;", 1},
      {"setp.lt.f16x2 %p|_, 0x3c004000, 0x40003c00; selp.b32 %r, 1, 2, %p;", 2},
      {"testp.infinite.f32 %p, 0fFF800000; selp.b32 %r, 1, 2, %p;", 1},
      {"testp.finite.f64 %p, 0d7FF8000000000000; selp.b32 %r, 1, 2, %p;", 2},
      {"set.hi.u32.u32 %r, -1, 0;", 0xffffffff},
      {"T: .branchtargets A, B; brx.idx 1, T; A: add.s32 %r, %r, 1; B: add.s32 %r, %r, 2;", 2},
  };
  const std::string gather =
      "cvt.u32.u16 %s, %h; cvt.u64.u32 %y, %r; or.b64 %x, %x, %y; mad.wide.u32 %x, %s, 1, %x;";
  for (const auto& [body, expected] : cases)
    EXPECT_THAT(run(kernel(body + gather)), ElementsAre(expected)) << body;
}

TEST_F(StandIn, KernelsIgnoreAndKeepTheCallersRounding) {
  std::fesetround(FE_UPWARD);
  EXPECT_THAT(run(kernel("add.rn.f64 %x, 0d3FF0000000000000, 0d0000000000000001;")),
              ElementsAre(std::bit_cast<Word>(1.0)));
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
}

TEST_F(StandIn, FunctionsUseTablesAndLocalMemory) {
  const std::string function = R"(
    .const .align 4 .u32 table[3] = {10, 20, 30};
    .func (.param .b32 result) look_up(.param .b64 where) {
      .reg .b64 %i, %j; .reg .b32 %v;
      ld.param.b64 %i, [where]; ld.b32 %v, [%i]; mov.b64 %j, table; mad.wide.u32 %j, %v, 4, %j;
      ld.const.b32 %v, [%j]; st.param.b32 [result], %v; ret; })";
  const std::string body = R"(
    .local .align 4 .b8 depot[4]; st.local.b32 [depot], %t; bar.sync 0; cvta.local.u64 %y, depot;
    { .param .b64 in; .param .b32 out; st.param.b64 [in], %y;
      call.uni (out), look_up, (in); ld.param.u32 %x, [out]; })";
  EXPECT_THAT(run(kernel(body, function), {3}), ElementsAre(10, 20, 30));
}

TEST_F(StandIn, ShufflesPickTheDocumentedLanes) {
  const auto lanes = [&](const std::string& mode, const std::string& operands) {
    const std::vector<Word> all = run(kernel("shfl.sync." + mode + ".b32 %r|%p, %t, " + operands +
                                             ", -1; @!%p add.s32 %r, %r, 100; cvt.u64.u32 %x, %r;"),
                                      {64});
    return std::array{all[0], all[7], all[8], all[31], all[33]};
  };
  EXPECT_THAT(lanes("up", "1, 0"), ElementsAre(100, 6, 7, 30, 32));
  EXPECT_THAT(lanes("up", "1, 0x1800"), ElementsAre(100, 6, 108, 30, 32));
  EXPECT_THAT(lanes("down", "2, 31"), ElementsAre(2, 9, 10, 131, 35));
  EXPECT_THAT(lanes("down", "2, 0x181f"), ElementsAre(2, 107, 10, 131, 35));
  EXPECT_THAT(lanes("bfly", "16, 31"), ElementsAre(16, 23, 24, 15, 49));
  EXPECT_THAT(lanes("idx", "3, 0x181f"), ElementsAre(3, 3, 11, 27, 35));
}

TEST_F(StandIn, WhatItDoesNotKnowIsNamed) {
  expect_invalid("line 8: unknown instruction 'vote.sync.all.pred'",
                 kernel("vote.sync.all.pred %p, %p, -1;"));
  expect_invalid("'add.sat.s32'", kernel("add.sat.s32 %r, 1, 2;"));
  expect_invalid("'add.s32'", kernel("add.s32 %r, 1;"));
  expect_invalid("'ld.global.v4.b64'", kernel("ld.global.v4.b64 {%x, %x, %x, %x}, [%a];"));
  expect_invalid("'%clock'", kernel("mov.u32 %r, %clock;"));
  expect_invalid("'.explicitcluster'", kernel("", "", ".explicitcluster"));
  expect_invalid("function 'absent'", kernel("call.uni absent, ();", ".extern .func absent();"));
}

TEST_F(StandIn, LaunchesHaveLimits) {
  const Word function = load(kernel("exit;"));
  const auto expect_refused = [&](const char* reason, Word refused, Shape shape) {
    expect_failure(InvalidValue, reason, [&] { return launch(refused, memory, shape); });
  };
  EXPECT_EQ(launch(function, memory, {1024, 48 << 10}), Success);
  expect_refused("block's size", function, {1025});
  expect_refused("block's size", function, {.threads_z = 65});
  expect_refused("more threads", function, {.threads = 64, .threads_z = 32});
  expect_refused("more threads", load(kernel("", "", ".maxntid 16, 2, 1")), {33});
  expect_refused("grid's size", function, {.grid = {0, 1, 1}});
  expect_refused("grid's size", function, {.grid = {1, 65536, 1}});
  expect_refused("shared memory", function, {1, (48 << 10) + 1});
  expect_refused("shared memory", load(kernel(".shared .b8 s[16];")), {1, 48 << 10});
  EXPECT_EQ(cu("cuFuncSetAttribute", function, 8, 64 << 10), Success);
  EXPECT_EQ(launch(function, memory, {1, 64 << 10}), Success);
  expect_invalid("48 KiB", kernel(".shared .b8 s[49153];"));
  expect_invalid("4096 bytes", kernel("", ".entry wide(.param .b8 call[4097]) { ret; }"));
}

TEST_F(StandIn, AccessesAreChecked) {
  expect_fault(MisalignedAddress, "16 bytes", "ld.global.v2.b64 {%x, %y}, [%a+8];");
  expect_fault(MisalignedAddress, "4 bytes", "st.shared.b32 [2], 0;", {1, 16});
  expect_fault(IllegalAddress, "out of bounds", "ld.global.b8 %h, [%a+512];");
  expect_fault(IllegalAddress, "out of bounds", "st.b8 [%a+-1], 0;");
  expect_fault(IllegalAddress, "outside shared", "ld.shared.b64 %x, [8];", {1, 12});
  expect_fault(IllegalAddress, "outside local", ".local .b32 l; st.local.b32 [l+4], 0;");
  expect_fault(IllegalAddress, "outside the parameters", "ld.param.b32 %r, [call+8];");
  launch(load(kernel("")), get("cuMemAlloc_v2", 7));
  expect_fault(IllegalAddress, "out of bounds");
  Word host = 0;
  launch(load(kernel("")), word(&host));
  expect_fault(IllegalAddress, "pageable");
  expect_failure(InvalidValue, "out of bounds",
                 [&] { return cu("cuMemcpyAsync", &host, memory + 508, 8, stream); });
}

TEST_F(StandIn, FreshMemoryHoldsGarbage) {
  EXPECT_THAT(read(memory, words), Each(testing::Ne(0)));
  EXPECT_THAT(run(kernel("ld.shared.b64 %x, [0]; st.shared.b64 [0], 0;"), {1, 8, {2, 1, 1}}),
              Each(testing::Ne(0)));
}

TEST_F(StandIn, TheHostReadsOnlyManagedMemory) {
  const Word managed = get("cuMemAllocManaged", 8, 1);
  launch(load(kernel("mov.b64 %x, 7;")), managed);
  cu("cuCtxSynchronize");
  EXPECT_EQ(*std::bit_cast<Word*>(managed), 7U);
  EXPECT_DEATH(std::ignore = Word{*std::bit_cast<volatile Word*>(memory)}, "");
}

TEST_F(StandIn, ThreadsMustMeet) {
  const std::string split = "setp.eq.u32 %p, %t, 0;";
  const std::string shuffle = "shfl.sync.bfly.b32 %r, %t, 1, 31, ";
  expect_fault(LaunchFailed, "a barrier", split + "@%p bar.sync 0; @!%p bar.sync 0;", {2});
  expect_fault(LaunchFailed, "a shuffle", split + "@%p " + shuffle + "-1; bar.sync 0;", {2});
  expect_fault(LaunchFailed, "own shuffle", shuffle + "1;", {2});
  // Nobody waits for a thread that has exited, but its value is undefined.
  const std::vector<Word> values =
      run(kernel(split + "@%p exit; bar.sync 0;" + shuffle + "-1; cvt.u64.u32 %x, %r;"), {4});
  EXPECT_THAT(values, ElementsAre(testing::_, testing::Gt(3U), 3, 2));
}

TEST_F(StandIn, SharedMemoryNeedsBarriers) {
  const std::string write = "mad.lo.u32 %s, %t, 4, tile; st.shared.b32 [%s], %t;";
  const std::string read_other = "xor.b32 %r, %s, 4; ld.shared.u32 %x, [%r];";
  const std::string tile = ".shared .align 8 .b8 tile[8];";
  EXPECT_THAT(run(kernel(tile + write + "bar.sync 0;" + read_other), {2}), ElementsAre(1, 0));
  expect_fault(LaunchFailed, "a race", tile + write + read_other, {2});
  expect_fault(LaunchFailed, "a race: reading",
               tile + write + "shfl.sync.idx.b32 %r, 0, 0, 31, 3;" + read_other, {2});
  expect_fault(LaunchFailed, "a race: writing", tile + "ld.shared.b32 %r, [tile+4];" + write, {2});
  expect_fault(LaunchFailed, "different values", tile + "st.shared.b32 [tile], %t;", {2});
}

TEST_F(StandIn, AWarpsBarrierOrdersOnlyItsOwnThreads) {
  const auto exchange = [](int distance) {
    return ".shared .align 256 .b8 tile[256]; mad.lo.u32 %s, %t, 4, tile; st.shared.b32 [%s], %t;"
           "bar.warp.sync -1; xor.b32 %r, %s, " +
           std::to_string(4 * distance) + "; ld.shared.u32 %x, [%r];";
  };
  EXPECT_EQ(run(kernel(exchange(1)), {64})[40], 41);
  expect_fault(LaunchFailed, "a race", exchange(32), {64});
}

TEST_F(StandIn, BlocksMeetOnlyThroughAtomics) {
  expect_fault(LaunchFailed, "a race", "ld.global.b64 %x, [%a]; bar.sync 0;", {.grid = {2, 1, 1}});
  ASSERT_EQ(cu("cuMemsetD8_v2", memory, 0, 8 * words), Success);
  const std::string body = "atom.global.add.u64 %y, [%a+64], 5; red.global.min.s32 [%a+72], -3;";
  EXPECT_EQ(launch(load(kernel(body)), memory, {.threads = 2, .grid = {3, 1, 1}}), Success);
  EXPECT_THAT(read(memory + 64, 2), ElementsAre(30, 0xFFFFFFFD));
}

TEST_F(StandIn, ItCountsSectorsWidthsAndInstructions) {
  Counts counts{};
  cu("standInTakeCounts", &counts, 0);
  run(kernel("ld.global.v2.b64 {%x, %y}, [%a+256];"), {8});
  ASSERT_EQ(cu("standInTakeCounts", &counts, 0), Success);
  EXPECT_EQ(counts.kernels, 1);
  EXPECT_EQ(counts.copies, 1);
  EXPECT_EQ(counts.moved_bytes, 32 + 8 * 8);
  EXPECT_EQ(counts.loaded_bytes, 8 * 16);
  EXPECT_THAT(counts.bytes_by_width, ElementsAre(0, 0, 0, 8 * 8, 8 * 16));
  EXPECT_EQ(counts.instructions, 4 * 32);
}

TEST_F(StandIn, NewerInstructionsNeedANewerTargetAndDevice) {
  std::string ptx = kernel("cvt.rn.bf16x2.f32 %r, 0f3F818000, 0f7FC00001; cvt.u64.u32 %x, %r;");
  expect_invalid("target lacks", ptx);
  ptx.replace(ptx.find("sm_70"), 5, "sm_80");
  EXPECT_THAT(run(ptx), ElementsAre(0x3F827FFF));
  cu("cuCtxSetCurrent", get("cuDevicePrimaryCtxRetain", 1));
  Word loaded = 0;
  expect_failure(NoCodeForTheDevice, "newer",
                 [&] { return cu("cuModuleLoadData", &loaded, ptx.c_str()); });
}

TEST_F(StandIn, DynamicSharedMemoryFollowsStatic) {
  const std::string body = R"(.shared .b64 fixed; st.shared.b64 [fixed], 1;
    cvta.shared.u64 %y, sized; st.b64 [%y], 2;
    ld.shared.b64 %x, [fixed]; ld.shared.b64 %y, [sized]; mad.lo.u64 %x, %x, 10, %y;)";
  EXPECT_THAT(run(kernel(body, ".extern .shared .align 16 .b8 sized[];"), {1, 8}), ElementsAre(12));
}

TEST_F(StandIn, AFaultSticksUntilAReset) {
  launch(load(kernel("trap;")), memory);
  expect_failure(LaunchFailed, "a trap, in k at line 8", [] { return cu("cuCtxSynchronize"); });
  Word address = 0;
  EXPECT_EQ(cu("cuMemAlloc_v2", &address, 8), LaunchFailed);
  EXPECT_EQ(cu("cuStreamSynchronize", stream), LaunchFailed);
  restart();
  EXPECT_EQ(cu("cuMemAlloc_v2", &address, 8), Success);
}

TEST_F(StandIn, WorkHappensAtASynchronisation) {
  Word source = 1;
  Word landed = 0;
  cu("cuMemcpyAsync", memory, &source, 8, stream);
  cu("cuMemcpyAsync", &landed, memory, 8, stream);
  source = 2;
  cu("cuStreamSynchronize", 0);
  EXPECT_EQ(landed, 0U);
  cu("cuStreamSynchronize", stream);
  EXPECT_EQ(landed, 2U);
}

TEST_F(StandIn, TheLegacyStreamAndBlockingStreamsWaitForEachOther) {
  const Word first = get("cuStreamCreate", 0);
  const Word second = get("cuStreamCreate", 0);
  Word landed = 0;
  cu("cuMemsetD32Async", memory, 5, 2, first);
  cu("cuMemcpyAsync", memory + 8, memory, 8, 0);
  cu("cuMemcpyAsync", &landed, memory + 8, 8, second);
  cu("cuStreamDestroy_v2", first);
  cu("cuStreamSynchronize", second);
  EXPECT_EQ(landed, 0x500000005U);
}

TEST_F(StandIn, MemoryLivesInStreamOrder) {
  const Word function = load(kernel(""));
  const Word address = get("cuMemAllocAsync", 8, stream);
  launch(function, address, {}, stream);
  cu("cuMemFreeAsync", address, stream);
  EXPECT_EQ(cu("cuStreamSynchronize", stream), Success);
  expect_failure(InvalidValue, "not allocated", [&] { return cu("cuMemFree_v2", address); });
  launch(function, address, {}, stream);
  expect_fault(IllegalAddress, "freed memory");

  launch(load(kernel("")), get("cuMemAllocAsync", 8, stream));
  expect_failure(IllegalAddress, "does not exist", [] { return cu("cuStreamSynchronize", 0); });
}

TEST_F(StandIn, APoolKeepsUpToItsThreshold) {
  for (const Word threshold : {0, 4096}) {
    const Word before = free_bytes();
    const Word pool = create_pool(threshold);
    cu("cuMemFreeAsync", get("cuMemAllocFromPoolAsync", 8192, pool, stream), stream);
    EXPECT_EQ(before - free_bytes(), 8192U);
    cu("cuStreamSynchronize", stream);
    EXPECT_EQ(before - free_bytes(), threshold);
  }
  Word address = 0;
  EXPECT_EQ(cu("cuMemAlloc_v2", &address, free_bytes() + 1), OutOfMemory);
}

TEST_F(StandIn, ThingsBelongToTheirContext) {
  const Word function = load(kernel(""));
  std::thread([] { EXPECT_EQ(cu("cuCtxSynchronize"), InvalidContext); }).join();
  cu("cuCtxPushCurrent_v2", get("cuDevicePrimaryCtxRetain", 1));
  EXPECT_EQ(get("cuCtxGetDevice"), 1U);
  const Word other = load(kernel(""));
  expect_failure(InvalidHandle, "another context", [&] { return launch(function, memory); });
  expect_failure(InvalidHandle, "another context",
                 [&] { return launch(other, memory, {}, stream); });
  launch(other, memory);
  expect_failure(IllegalAddress, "another device", [] { return cu("cuCtxSynchronize"); });
  get("cuCtxPopCurrent_v2");
  EXPECT_EQ(get("cuCtxGetCurrent"), context);
  EXPECT_EQ(cu("cuCtxSynchronize"), Success);
}

TEST_F(StandIn, AResetDestroysAllButPools) {
  const Word function = load(kernel(""));
  const Word pooled = get("cuMemAllocFromPoolAsync", 8, create_pool(0), 0);
  cu("cuMemsetD8_v2", pooled, 1, 8);
  cu("cuCtxSynchronize");
  Word old_id = 0;
  Word id = 0;
  cu("cuCtxGetId", context, &old_id);
  cu("cuDevicePrimaryCtxReset_v2", 0);
  EXPECT_EQ(cu("cuCtxGetId", context, &id), ContextIsDestroyed);
  EXPECT_EQ(cu("cuCtxSynchronize"), ContextIsDestroyed);
  EXPECT_EQ(get("cuDevicePrimaryCtxRetain", 0), context);
  EXPECT_EQ(cu("cuCtxGetId", context, &id), Success);
  EXPECT_NE(id, old_id);
  expect_failure(InvalidHandle, "stale", [&] { return launch(function, pooled); });
  expect_failure(InvalidHandle, "no such stream",
                 [&] { return cu("cuStreamSynchronize", stream); });
  expect_failure(InvalidValue, "freed", [&] { return cu("cuMemsetD8_v2", memory, 0, 1); });
  EXPECT_THAT(read(pooled), ElementsAre(0x0101010101010101));
}

TEST_F(StandIn, ACaptureIsRecordedAndReplayed) {
  const Word increment = load(kernel("ld.global.b64 %x, [%a]; add.s64 %x, %x, 1;"));
  cu("cuMemsetD8_v2", memory, 0, 8);
  cu("cuStreamBeginCapture_v2", stream, global_capture);
  const Word scratch = get("cuMemAllocAsync", 8, stream);
  cu("cuMemcpyAsync", scratch, memory, 8, stream);
  launch(increment, scratch, {}, stream);
  cu("cuMemcpyAsync", memory, scratch, 8, stream);
  cu("cuMemFreeAsync", scratch, stream);
  Word graph = 0;
  ASSERT_EQ(cu("cuStreamEndCapture", stream, &graph), Success);
  cu("cuCtxSynchronize");
  EXPECT_THAT(read(memory), ElementsAre(0));
  const Word executable = get("cuGraphInstantiateWithFlags", graph, 0);
  for (int i = 0; i < 2; ++i) cu("cuGraphLaunch", executable, 0);
  EXPECT_THAT(read(memory), ElementsAre(2));
}

TEST_F(StandIn, WhatACaptureWouldMissInvalidatesIt) {
  Word unused = 0;
  const auto expect_invalidates = [&](Word on, Result result, auto action) {
    cu("cuStreamBeginCapture_v2", on, global_capture);
    expect_failure(result, "captur", action);
    EXPECT_EQ(cu("cuMemsetD32Async", memory, 0, 1, on), CaptureInvalidated);
    EXPECT_EQ(cu("cuStreamEndCapture", on, &unused), CaptureInvalidated);
  };
  const auto allocate = [&] { return cu("cuMemAlloc_v2", &unused, 8); };
  const auto synchronise = [&] { return cu("cuStreamSynchronize", stream); };
  expect_invalidates(stream, CaptureUnsupported, allocate);
  expect_invalidates(stream, CaptureUnsupported, synchronise);
  expect_invalidates(get("cuStreamCreate", 0), CaptureImplicit,
                     [&] { return cu("cuMemsetD32Async", memory, 0, 1, 0); });

  int mode = 2;  // relaxed
  cu("cuThreadExchangeStreamCaptureMode", &mode);
  expect_invalidates(stream, CaptureUnsupported, synchronise);
  cu("cuStreamBeginCapture_v2", stream, global_capture);
  EXPECT_EQ(allocate(), Success);
  EXPECT_EQ(cu("cuStreamEndCapture", stream, &unused), Success);
  cu("cuThreadExchangeStreamCaptureMode", &mode);
}

}  // namespace
}  // namespace stride0::stand_in
