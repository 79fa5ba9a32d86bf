"""What `stride0 compile` writes, linked and run as users do."""

import glob
import json
import os
import platform
import re
import resource
import shutil
import signal
import subprocess

import pytest

from tools import (
    ADD,
    ADD_OUTPUT,
    EXAMPLES,
    ROOT,
    STRIDE0,
    WORKLOADS,
    alternating_sum,
    contents,
    run,
    stride0,
)

FEW = ("--variants", 2)
SUFFIXES = ("", "_with", "_shapes", "_call", "_call_shapes")
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 machine")


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a library")
    stride0("compile", ADD, "-o", folder, *FEW)
    return folder


def link_example(folder, program, compiler="cc", *more):
    run(
        compiler,
        EXAMPLES / "add.c",
        f"-I{folder}/include",
        folder / "lib/libadd.a",
        "-lm",
        *more,
        "-o",
        program,
    )
    return program


def test_the_archive_needs_only_libm(library, tmp_path):
    assert run(link_example(library, tmp_path / "app")).stdout == ADD_OUTPUT
    needed = re.findall(r"NEEDED.*\[(\w+)", run("readelf", "-d", library / "lib/libadd.so").stdout)
    assert set(needed) <= {"libc", "libm", "ld"}


def test_only_the_library_s_names_are_exported(library):
    for flag, file in (("-g", "libadd.a"), ("-D", "libadd.so")):
        symbols = run("nm", flag, "--defined-only", "-j", library / "lib" / file).stdout.split()
        assert set(symbols) == {
            "add_last_error",
            "add_record_calls",
            *(f"add_main{suffix}" for suffix in SUFFIXES),
        }


@pytest.mark.parametrize("language", [("-xc", "-std=c99"), ("-xc++", "-std=c++11")])
def test_the_header_is_clean_and_documents_the_types(library, language):
    header = library / "include/add.h"
    run(
        "cc",
        *language,
        "-pedantic",
        "-Wall",
        "-Wextra",
        "-Werror",
        "-fsyntax-only",
        f"-I{library}/include",
        header,
    )
    assert "result0: tensor<?x?xf32>" in header.read_text()


def test_calls_do_not_allocate_and_dlclose_ends_the_threads(library, tmp_path):
    run(
        "cc",
        ROOT / "tests/end_to_end/host.c",
        f"-I{library}/include",
        "-rdynamic",
        "-o",
        tmp_path / "host",
    )
    done = run(tmp_path / "host", library / "lib/libadd.so")
    assert done.stdout == "status 0, 0 allocations, 3 threads, then 1\n"


def test_the_same_inputs_give_the_same_bytes_from_any_folder(library, tmp_path):
    shutil.copy(ADD, tmp_path)
    stride0("compile", "add.mlir", "-o", "again", *FEW, cwd=tmp_path)
    assert contents(tmp_path / "again") == contents(library)


def test_the_folder_serves_cmake_and_pkg_config(library, tmp_path):
    moved = shutil.copytree(library, tmp_path / "moved")
    (tmp_path / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.20)\nproject(p C)\nfind_package(add REQUIRED)\n"
        f'add_executable(app "{EXAMPLES}/add.c")\ntarget_link_libraries(app add::shared)\n'
    )
    run("cmake", "-S", tmp_path, "-B", tmp_path / "b", f"-DCMAKE_PREFIX_PATH={moved}")
    run("cmake", "--build", tmp_path / "b")
    assert run(tmp_path / "b/app").stdout == ADD_OUTPUT
    environment = {
        **os.environ,
        "PKG_CONFIG_PATH": f"{moved}/lib/pkgconfig",
        "LD_LIBRARY_PATH": f"{moved}/lib",
    }
    flags = run("pkg-config", "--cflags", "--libs", "add", env=environment).stdout.split()
    run("cc", EXAMPLES / "add.c", *flags, "-o", tmp_path / "app")
    assert run(tmp_path / "app", env=environment).stdout == ADD_OUTPUT


def test_the_demo_links_two_libraries_statically_and_shared(tmp_path):
    assert "All results are right" in run(EXAMPLES / "demo/run.sh", STRIDE0, tmp_path, 1).stdout
    lib = tmp_path / "lib"
    shared = (f"-L{lib}", f"-Wl,-rpath,{lib}", "-lgate", "-lclamped")
    run(
        "cc",
        "-O1",
        EXAMPLES / "demo/demo.c",
        f"-I{tmp_path}/include",
        *shared,
        "-o",
        tmp_path / "shared",
    )
    assert "All results are right" in run(tmp_path / "shared").stdout


def test_names_and_messages_stay_text(tmp_path):
    module = tmp_path / '2 "$(x)" ??).mlir'
    text = (WORKLOADS / "expand_rows.mlir").read_text().replace("@main", '@"a*/b"')
    module.write_text(text.replace("Input shapes", r"\22); %s %n \\ ??/ \0A"))
    stride0("compile", module, "-o", tmp_path, "--variants", 0)
    assert "int n2____x_______a__b(" in (tmp_path / "include/n2____x______.h").read_text()
    assert b'"); %s %n \\ ??/ \n' in (tmp_path / "lib/libn2____x______.so").read_bytes()


def test_several_modules_take_their_stems_and_collisions_are_refused(tmp_path):
    stride0(
        "compile",
        ADD,
        WORKLOADS / "expand_rows.mlir",
        "-o",
        tmp_path,
        "--name",
        "k",
        "--variants",
        0,
    )
    assert {"k_add", "k_expand_rows"} <= set(
        re.findall(r"int (\w+)\(", (tmp_path / "include/k.h").read_text())
    )
    assert (
        "two things called add_add" in stride0("compile", ADD, ADD, "-o", tmp_path, status=1).stderr
    )


def test_300_arguments_in_an_array(tmp_path):
    text = alternating_sum(300) + "func.func @nothing() { return }"
    stride0("compile", "-", "--name=k", "--variants=0", "-o", tmp_path, input=text)
    source, archive = ROOT / "tests/end_to_end/arrays.c", tmp_path / "lib/libk.a"
    run(
        "cc",
        "-Wall",
        "-Werror",
        source,
        f"-I{tmp_path}/include",
        archive,
        "-lm",
        "-o",
        tmp_path / "app",
    )
    assert run(tmp_path / "app").stdout.splitlines() == [
        "shapes: 0, rank 1, extent 2",
        "call: 0, -150 -300",
        "with options: 1, options->threads is -1, which is negative",
        "no tensors: 1, argument 0 is a null pointer",
        "no arguments: 1, argument 0 is a null pointer",
        "no shapes: 1, result 0 is a null pointer",
        "one missing: 1, argument 299 is a null pointer",
        "nothing: 0 0",
    ]


def test_the_entries_with_arrays_give_way_to_functions(tmp_path):
    # Each function, and what it has in place of "call".
    calls = {"f": "call3", "f_call": "call", "f_call2_shapes": "call", "g": "call"}
    text = "".join(f"func.func @{name}() {{ return }}\n" for name in calls)
    stride0("compile", "-", "--name=k", "-o", tmp_path, input=text)
    functions = json.loads((tmp_path / "share/stride0/k.json").read_text())["functions"]
    assert {function["name"]: function["symbols"] for function in functions} == {
        name: {"call": f"k_{name}_{call}", "call_shapes": f"k_{name}_{call}_shapes"}
        for name, call in calls.items()
    }
    expected = {
        f"k_{name}{suffix.replace('call', call)}"
        for name, call in calls.items()
        for suffix in SUFFIXES
    }
    header = (tmp_path / "include/k.h").read_text()
    assert set(re.findall(r"^int (\w+)\(", header, re.MULTILINE)) == {"k_record_calls", *expected}
    assert "int k_f_call(void);" in header
    exported = run("nm", "-D", "--defined-only", "-j", tmp_path / "lib/libk.so").stdout
    assert set(exported.split()) == {"k_last_error", "k_record_calls", *expected}


def test_a_failure_or_a_kill_leaves_the_good_library(library, tmp_path):
    folder = shutil.copytree(library, tmp_path / "out")
    full_disk = [(resource.RLIMIT_FSIZE, 30_000)]
    assert (
        "File size limit exceeded"
        in stride0("compile", ADD, "-o", folder, *FEW, status=1, limits=full_disk).stderr
    )
    environment = {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen([STRIDE0, "compile", ADD, "-o", folder], env=environment) as compiler:
        # Unlike Path.glob, this bears with folders that vanish.
        while not glob.glob(".stride0-*/stride0_kernel*", root_dir=tmp_path):
            assert compiler.poll() is None
        compiler.send_signal(signal.SIGKILL)
    assert contents(folder) == contents(library)
    assert (
        "cannot create this folder"
        in stride0("compile", ADD, "-o", ADD / "x", *FEW, status=1).stderr
    )


@on_x86
def test_one_library_picks_its_instructions_when_it_runs(tmp_path):
    targets = "x86-64-linux-avx512_skylake,x86-64-linux-avx2"
    stride0("compile", ADD, "-o", tmp_path, "--target", targets, *FEW)
    assert "zmm" in run("objdump", "-d", tmp_path / "lib/libadd.so").stdout
    program = link_example(tmp_path, tmp_path / "app")
    assert run("qemu-x86_64", "-cpu", "Haswell", program).stdout == ADD_OUTPUT
    assert (
        "instructions that this one lacks"
        in run("qemu-x86_64", "-cpu", "Nehalem", program, status=1).stderr
    )


@on_x86
def test_a_library_for_arm(tmp_path):
    stride0("compile", ADD, "-o", tmp_path, "--target", "arm-64-linux", *FEW)
    program = link_example(tmp_path, tmp_path / "app", "aarch64-linux-gnu-gcc")
    assert run("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", program).stdout == ADD_OUTPUT


@on_x86
def test_products_and_solves_have_the_same_bits_on_every_processor(tmp_path):
    printed = []
    for target, compiler, emulator in [
        ("host", "cc", []),
        ("x86-64-linux", "cc", ["qemu-x86_64", "-cpu", "Nehalem"]),
        ("arm-64-linux", "aarch64-linux-gnu-gcc", ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]),
    ]:
        out, source = tmp_path / target, ROOT / "tests/end_to_end/products.c"
        stride0(
            "compile", ROOT / "tests/modules/products.mlir", "-o", out, "--target", target, *FEW
        )
        run(
            compiler,
            source,
            f"-I{out}/include",
            out / "lib/libproducts.a",
            "-lm",
            "-o",
            out / "app",
        )
        printed.append(run(*emulator, out / "app").stdout)
    assert len(printed[0].splitlines()) == 4
    assert "nan" not in printed[0]
    assert printed == [printed[0]] * 3


def test_kernels_start_on_a_cache_line(tmp_path):
    stride0("compile", ADD, "--variants", 4, "-o", tmp_path)
    symbols = run("nm", tmp_path / "lib/libadd.so").stdout
    addresses = re.findall(r"^(\w+) t stride0_kernel_[0-9a-f]+$", symbols, re.MULTILINE)
    assert {int(address, 16) % 64 for address in addresses} == {0}


@on_x86
@pytest.mark.parametrize(
    ("target", "objdump", "probe"),
    [
        ("x86-64-linux-avx2", "objdump", r"sub +\$\w+,%rsp\s+movq +\$0x0,\(%rsp\)"),
        ("arm-64-linux", "aarch64-linux-gnu-objdump", r"sub\ssp, sp, #0x1, lsl #12\s+\w+\sxzr"),
    ],
)
def test_a_large_frame_touches_each_page_of_the_stack(tmp_path, target, objdump, probe):
    strip_of_8_kib = "--schedule=tiles vector=8 unroll=8 rows=16"
    stride0(
        "compile",
        "-",
        *("--name=k", "--variants=0", "--shapes=2x256x256", strip_of_8_kib),
        *("--target", target, "-o", tmp_path),
        input=(WORKLOADS / "transposing_broadcast.mlir").read_text().replace("f32", "f64"),
        env={**os.environ, "STRIDE0_DUMP": str(tmp_path / "dump")},
    )
    (kernel,) = (p for p in tmp_path.glob("dump/*.stmt") if "in Stack" in p.read_text())
    plain = ("--no-addresses", "--no-show-raw-insn")
    code = run(objdump, f"--disassemble={kernel.stem}", *plain, tmp_path / "lib/libk.so").stdout
    assert len(re.findall(probe, code)) >= 2
    assert re.search(r"movq\s\$0, \(%rsp\)|xzr, \[sp\]", kernel.with_suffix(".s").read_text())


@on_x86
def test_spilled_vectors_are_aligned(tmp_path):
    options = ("--name=k", "--variants=0", "--shapes=16x4096,16x4096,4096", "-o", tmp_path)
    dumping = {**os.environ, "STRIDE0_DUMP": str(tmp_path / "dump")}
    module = WORKLOADS / "swiglu_bf16.mlir"
    stride0("compile", module, "--target=x86-64-linux-avx2", *options, env=dumping)
    code = "".join(path.read_text() for path in tmp_path.glob("dump/*.s"))
    spills = set(re.findall(r"(\w+)\t%ymm.*32-byte Spill", code))
    assert spills
    assert spills <= {"vmovaps", "vmovapd", "vmovdqa"}


def test_the_header_has_the_source_s_names_as_far_as_c_allows(tmp_path):
    names = ["p['w']", "p.w", "class", "I", "*/ x", "m_shape", "options", "tensors", "7", "é"]
    arguments = ", ".join(f'%arg{i}: tensor<f32> loc("{name}")' for i, name in enumerate(names))
    (tmp_path / "m.mlir").write_text(f"""
        func.func @main({arguments}, %scale: tensor<f32>)
            -> (tensor<f32> {{jax.result_info = "result['loss']"}}) {{
          return %scale : tensor<f32>
        }}""")
    stride0("compile", tmp_path / "m.mlir", "-o", tmp_path, "--variants=0")
    (prototype,) = re.findall(r"int m_main\(.*", (tmp_path / "include/m.h").read_text())
    assert " ".join(re.findall(r"\*(\w+)", prototype)) == (
        "p_w p_w2 class_ I_ x m_shape2 options_ tensors n7 arg9 scale result_loss"
    )
    (tmp_path / "use.c").write_text("""
        #include <complex.h>
        #include <m.h>
        #if DLPACK_MAJOR_VERSION != 1
        #error
        #endif
        DLManagedTensorVersioned newer;
        DLManagedTensor older;""")
    for language in ("c", "c++"):
        run("cc", "-x", language, "-fsyntax-only", f"-I{tmp_path}/include", tmp_path / "use.c")
