"""Writes a folder whose check.py checks, times and tunes our kernels on a GPU. See bench/gpu/."""

import argparse
import hashlib
import json
import re
import shutil
import subprocess
import tempfile
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path
from typing import Any

from definitions import SIZES, read_shapes

BENCH = Path(__file__).resolve().parent
ROOT = BENCH.parent
SUITES = ("workloads", "wide", "reduce", "reduce_more", "indexed")
PARTS = ("workloads", "reference", "cases", "programs", "sweep")
PROGRAM_MODULES = ("dense", "iterative", "stencils")
SCRIPTS = ("gpu/*", "catalogue", "definitions", "indexed", "reductions", "timing", "wide")
WHOLE_FOLDERS = ("forms", "pitfalls")
# Each library repeats the runtime, and is compiled by one process.
MODULES_IN_A_LIBRARY = 24
LARGEST_MIB = 60
REFUSED = 1

# An entry for each workload or case. One that did not compile has an "error".
Index = dict[str, dict[str, Any]]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--exe", type=Path, default=ROOT / "build/bin/stride0")
    add("-o", dest="out", type=Path, default=ROOT / "build/gpu-check")
    add("-j", type=int, default=2)
    add(
        "--parts",
        nargs="*",
        choices=PARTS,
        default=("workloads", "cases", "sweep"),
        help="what to rebuild; the CPU's reference is kept unless it is named or out of date",
    )
    add("--match", default="", help="only workloads and programs whose name matches this")
    add("--db", type=Path, help="tuned schedules for the workloads")
    add("--cases", type=Path, help="default: ../shared/cases, if that exists")
    add("--match-cases", default="", help="only cases whose folder/name matches this")
    add("--every", type=int, default=5, help=f"of each folder's cases, but all of {WHOLE_FOLDERS}")
    add("--candidates", type=int, default=8, help="for each kernel in the sweep")
    add("--sweep-size", choices=SIZES, default="memory")
    options = parser.parse_args()
    if min(options.j, options.every) < 1:
        parser.error("-j and --every must be at least 1")
    for path in (options.exe, options.db, options.cases):
        if path and not path.exists():
            parser.error(f"{path} does not exist")
    options.cases = options.cases or ROOT.parent / "shared/cases"
    return options


def error_of(done: subprocess.CompletedProcess[str]) -> dict[str, Any]:
    lines = done.stderr.strip().splitlines() or [f"status {done.returncode}"]
    line = next((line for line in lines if not re.search("warning:|note:", line)), lines[0])
    return {"error": re.sub(r"^\S*/", "", line), "refused": done.returncode == REFUSED}


class Builder:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.entries: Index = {
            name: {"suite": suite, "shapes": shapes}
            for suite in SUITES
            for name, shapes in read_shapes(BENCH / suite / "shapes.txt")
            if re.search(options.match, name)
        }
        self.modules = {n: BENCH / e["suite"] / f"{n}.mlir" for n, e in self.entries.items()}
        self.hashes = {
            n: hashlib.sha256(m.read_bytes()).hexdigest() for n, m in self.modules.items()
        }

    def stride0(self, *arguments: object) -> subprocess.CompletedProcess[str]:
        command = [str(part) for part in (self.options.exe.absolute(), *arguments)]
        return subprocess.run(command, capture_output=True, text=True, errors="replace")

    def compile_library(self, modules: dict[str, Path], folder: Path, flags: list[str]) -> Index:
        """Splits the modules until each that fails is alone."""
        if not modules:
            return {}
        names, library = list(modules), next(iter(modules.values())).stem
        out = folder / library
        done = self.stride0(
            "compile", *modules.values(), "--one-function", "--name", library, "-o", out, *flags
        )
        if done.returncode == 0:
            if any(flag.startswith("--db") for flag in flags):
                print(done.stderr + done.stdout, end="")  # says which records were used
            (out / f"lib/lib{library}.a").unlink()
            for unused in ("lib/cmake", "lib/pkgconfig", "include/dlpack"):
                shutil.rmtree(out / unused)
            functions = json.loads((out / f"share/stride0/{library}.json").read_text())["functions"]
            return {
                name: {
                    "library": library,
                    "function": library if f["name"] == "main" else f["name"],
                }
                for name, f in zip(names, functions, strict=True)
            }
        if len(names) == 1:
            return {names[0]: error_of(done)}
        blamed = [n for n in names if error_of(done)["error"].startswith(f"{modules[n].name}:")]
        apart = blamed[:1] or names[: len(names) // 2]
        groups = (apart, [name for name in names if name not in apart])
        one, other = (
            self.compile_library({n: modules[n] for n in g}, folder, flags) for g in groups
        )
        return one | other

    def compile_all(self, modules: dict[str, Path], folder: Path, *flags: str) -> Index:
        count = self.options.j * (len(modules) // (self.options.j * MODULES_IN_A_LIBRARY) + 1)
        groups = [dict(list(modules.items())[start::count]) for start in range(count)]
        with ThreadPoolExecutor(self.options.j) as pool:
            parts = pool.map(lambda group: self.compile_library(group, folder, list(flags)), groups)
            index = {name: entry for part in parts for name, entry in part.items()}
        return {name: index[name] for name in modules}

    def workloads(self, folder: Path) -> Index:
        tuned = [f"--db={self.options.db}"] if self.options.db else []
        index = self.compile_all(self.modules, folder, "--target=cuda", *tuned)
        return {name: entry | index[name] for name, entry in self.entries.items()}

    def reference(self, folder: Path) -> Index:
        index = self.compile_all(self.modules, folder, "--target=x86-64-linux-avx2", "--variants=0")
        return {name: entry | {"hash": self.hashes[name]} for name, entry in index.items()}

    def reference_is_current(self) -> bool:
        path = self.options.out / "reference/index.json"
        index = json.loads(path.read_text()) if path.exists() else {}
        hashes = {name: entry["hash"] for name, entry in index.items() if "error" not in entry}
        return self.hashes.items() <= hashes.items()

    def sample_of_cases(self) -> dict[str, Path]:
        sample: dict[str, Path] = {}
        for group in sorted(self.options.cases.glob("*/")):
            cases = {f"{group.name}/{m.parent.name}": m.parent for m in group.glob("*/module.mlir")}
            names = sorted(name for name in cases if re.search(self.options.match_cases, name))
            step = 1 if group.name in WHOLE_FOLDERS else self.options.every
            sample |= {name: cases[name] for name in names[::step]}
        return sample

    def cases(self, folder: Path) -> Index:
        sample = self.sample_of_cases()
        with zipfile.ZipFile(
            folder / "runs.zip", "w", zipfile.ZIP_DEFLATED, strict_timestamps=False
        ) as archive:
            for name, case in sample.items():
                for path in sorted([*case.glob("tolerance.json"), *case.glob("run*/*")]):
                    archive.write(path, f"{name}/{path.relative_to(case)}")
        with tempfile.TemporaryDirectory() as renamed:
            # A function is named after its file.
            modules = {
                name: Path(shutil.copyfile(case / "module.mlir", f"{renamed}/case{number}.mlir"))
                for number, (name, case) in enumerate(sample.items())
            }
            index = self.compile_all(modules, folder, "--target=cuda")
        known = re.findall(r"^\w\S*", (ROOT / ".ci/known_cases.txt").read_text(), re.MULTILINE)
        return {name: entry | {"may_differ": name in known} for name, entry in index.items()}

    def programs(self, folder: Path) -> Index:
        for module in PROGRAM_MODULES:
            import_module(module)
        catalogue = import_module("catalogue")
        with tempfile.TemporaryDirectory() as exported:
            modules = {}
            for name in filter(re.compile(self.options.match).search, catalogue.PROGRAMS):
                jitted, arrays = catalogue.function_and_arguments(name)
                modules[name] = Path(exported, f"{name}.mlir")
                modules[name].write_text(jitted.lower(*arrays).as_text())
            (libraries := Path(exported, "libraries")).mkdir()
            index = self.compile_all(modules, libraries, "--target=cuda")
            shutil.make_archive(str(folder / "libraries"), "zip", libraries)
            return index

    def sweep(self, folder: Path) -> Index:
        """One bundle for each workload, so that check.py can choose. They share the runner."""

        def bundle(name: str) -> dict[str, Any]:
            shapes = self.entries[name]["shapes"][self.options.sweep_size]
            flags = (f"--shapes={shapes}", f"--candidates={self.options.candidates}")
            out = folder / name
            done = self.stride0("bundle", self.modules[name], "--target=cuda", *flags, "-o", out)
            if done.returncode != 0:
                return error_of(done)
            (out / "sweep").replace(folder / "sweep")
            with zipfile.ZipFile(folder / f"{name}.zip", "w", zipfile.ZIP_DEFLATED) as archive:
                for path in out.iterdir():
                    archive.write(path, path.name)
            shutil.rmtree(out)
            return {}

        with ThreadPoolExecutor(self.options.j) as pool:
            return dict(zip(self.modules, pool.map(bundle, self.modules), strict=True))

    def rebuild(self, part: str) -> None:
        start, folder = time.monotonic(), self.options.out / part
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        index = getattr(self, part)(folder)
        (folder / "index.json").write_text(json.dumps(index, indent=1))
        errors = {name: entry["error"] for name, entry in index.items() if "error" in entry}
        for name, error in errors.items():
            print(f"  {name}: {error[:160]}")
        print(
            f"{part}: {len(index) - len(errors)} built, {len(errors)} skipped, "
            f"{mebibytes(folder):.1f} MiB, {time.monotonic() - start:.0f} s",
            flush=True,
        )


def mebibytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 2**20


def main() -> None:
    options = parse_options()
    builder = Builder(options)
    if not builder.modules:
        raise SystemExit(f"No workload matches '{options.match}'")
    options.out.mkdir(parents=True, exist_ok=True)
    for pattern in SCRIPTS + PROGRAM_MODULES:
        for script in BENCH.glob(f"{pattern}.py"):
            shutil.copy(script, options.out)
    needs_reference = "workloads" in options.parts and not builder.reference_is_current()
    for part in PARTS:
        if part in options.parts or (part == "reference" and needs_reference):
            builder.rebuild(part)
    size = mebibytes(options.out)
    if size >= LARGEST_MIB:
        raise SystemExit(f"{options.out} has {size:.1f} MiB, and must stay under {LARGEST_MIB}")
    print(f"Copy {options.out} ({size:.1f} MiB) to the GPU's machine, and run: python3 check.py")


if __name__ == "__main__":
    main()
