#!/usr/bin/env bash
# Fuzzes each parser, starting from the tests' own inputs. usage: run.sh BUILD SECONDS [NAME...]
set -euo pipefail
root=$(cd "$(dirname "$0")/../.." && pwd)
build=$1 seconds=$2
shift 2
corpus=$build/corpus
mkdir -p "$corpus"/{module,npy,database,shapes,calls}
cp "$root"/{tests/modules,examples}/*.mlir "$root"/bench/workloads/{expand_rows,rope}.mlir "$corpus/module"
cp "$root"/tests/modules/*.db "$corpus/database"
printf '64x768,scalar,=4096,=[7,2],=0.01' >"$corpus/shapes/seed"
printf 'stride0-calls 1\n3\t96\tab\t3x4/1x3,=2,out=4\tmain\n' >"$corpus/calls/seed"
"$root/.venv/bin/python" - "$corpus/npy" <<'PYTHON'
import sys, numpy
for i, kind in enumerate(("<f4", ">i2", "?", ">c16")):
    numpy.save(f"{sys.argv[1]}/{i}.npy", numpy.ones((2, 3)[: i + 1], kind, order="CF"[i % 2]))
PYTHON
[ $# -gt 0 ] || set -- module npy database shapes calls
for name in "$@"; do
  # MLIR is not instrumented, so its allocator's poison would go stale.
  ASAN_OPTIONS=detect_leaks=1:allocator_may_return_null=1:allow_user_poisoning=0 \
    LSAN_OPTIONS="suppressions='$root/tests/leaks.supp'" \
    "$build/bin/fuzz_$name" -max_total_time="$seconds" -timeout=30 -rss_limit_mb=6000 \
    -verbosity=0 -print_final_stats=1 -artifact_prefix="$build/$name-" "$corpus/$name"
done
