#!/usr/bin/env bash
# Installs from the CPack package, a wheel and a git URL into empty folders. In each, it imports a
# module, tunes briefly, compiles, and runs the result. It tests the last commit.
# With --quick it tests only the package, which needs no other build.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export STRIDE0_CACHE=$work/cache PATH=$root/.venv/bin:$PATH
unset PYTHONPATH  # or pip would take the build folder for an installation
expected=$'11 12 13\n21 22 23'

expect() { [ "$1" = "$2" ] || { printf 'expected:\n%s\ngot:\n%s\n' "$2" "$1" >&2; exit 1; }; }

use_command() {
  "$1" tune "$work/examples/add.mlir" --shapes 64x768,1x768 --budget 2 --db "$2/add.db"
  "$1" compile "$work/examples/add.mlir" --db "$2/add.db" --variants 2 -o "$2/out"
  cc "$work/examples/add.c" -I"$2/out/include" "$2/out/lib/libadd.a" -lm -o "$2/app"
  expect "$("$2/app")" "$expected"
}

use_python() {
  "${3:-python3}" -m venv "$1"
  "$1/bin/pip" install --quiet --disable-pip-version-check "$2"
  if ldd "$1"/lib/*/site-packages/stride0/bin/stride0 | grep -E 'Halide|LLVM|MLIR|libxml|libicu' | grep -vF "$1"; then
    echo "it needs the system's libraries" >&2
    exit 1
  fi
  grep -q stride0.torch_front:backend "$1"/lib/*/site-packages/stride0-*.dist-info/entry_points.txt
  use_command "$1/bin/stride0" "$1"
  # Without a C compiler.
  expect "$(PATH=/nonexistent "$1/bin/python" -c "
import numpy, pathlib, stride0
assert pathlib.Path(stride0.__file__).with_name('py.typed').exists()
x = numpy.ones((2, 2), 'f')
stride0.tune('$work/examples/add.mlir', '$1/python.db', shapes=['8x99,1x99'], budget=1)
print(stride0.compile('$work/examples/add.mlir', db='$1/python.db')(x, x[:1]).sum(), stride0.load('$1/out')(x, x).sum())
")" "8.0 8.0"
}

build_example() {
  cmake -S "$work/examples/$1" -B "$work/$1" -G Ninja "${@:2}" >/dev/null
  cmake --build "$work/$1"
}

cp -r "$root/examples" "$work"
cd "$work"

echo "== The CPack package"
cpack --config "$root/build/CPackConfig.cmake" -B "$work/package" >/dev/null
prefix="$work/moved here"
mkdir "$prefix"
tar -xf package/stride0-*.tar.gz -C "$prefix" --strip-components 1
if ldd "$prefix/bin/stride0" | grep -F "$root"; then echo "it still needs the checkout" >&2; exit 1; fi
use_command "$prefix/bin/stride0" "$work"
build_example cmake_consumer -DCMAKE_PREFIX_PATH="$prefix" -DTUNED="$work/add.db"
expect "$(cmake_consumer/app)" "$expected"
touch add.db
expect "$(cmake --build cmake_consumer | grep -c 'Compiling the stride0 library')" 1
halide=$("$root/.venv/bin/python" -c 'import halide; print(halide.install_dir())')
build_example halide_generator -DCMAKE_PREFIX_PATH="$prefix" -DHalideHelpers_DIR="$halide/lib64/cmake/HalideHelpers"
expect "$(halide_generator/app)" "3099 3099"

if [ "${1:-}" = --quick ]; then exit 0; fi

export TMPDIR=$work
echo "== A wheel"
git clone --quiet "$root" checkout
# With the preset's settings, so that ccache has most of it. The git URL below gets pip's defaults.
CCACHE_BASEDIR=$work CC=clang-22 CXX=clang++-22 SKBUILD_BUILD_DIR=build \
  SKBUILD_CMAKE_DEFINE="CMAKE_CXX_COMPILER_LAUNCHER=ccache;STRIDE0_WARNINGS_AS_ERRORS=ON" \
  "$root/.venv/bin/pip" wheel --quiet --disable-pip-version-check --no-deps --wheel-dir dist ./checkout
rm -rf checkout
use_python "$work/from_wheel" dist/stride0-*.whl

# Debian has only the oldest.
if command -v micromamba >/dev/null; then
  micromamba create --quiet --yes --prefix "$work/newest" --channel conda-forge python=3.15 >/dev/null
  echo "== The same wheel in $("$work/newest/bin/python" --version)"
  use_python "$work/from_wheel_in_newest" dist/stride0-*.whl "$work/newest/bin/python"
  echo "== With the newest JAX"
  newest=$work/from_wheel_in_newest/bin/python
  "$newest" -m pip install --quiet --disable-pip-version-check "$(echo dist/stride0-*.whl)[jax]" pytest absl-py
  STRIDE0_BUILD=$root/build "$newest" -m pytest -q -p no:cacheprovider "$root"/tests/end_to_end/test_jax_*.py
else
  echo "== Not the same wheel in the newest Python, which would come from micromamba"
fi

echo "== A git URL"
use_python "$work/from_git" "git+file://$root"
echo "The installations work."
