#!/usr/bin/env bash
# Tunes, compiles, links and runs a JAX export. usage: run.sh STRIDE0 FOLDER [SECONDS]
set -euo pipefail
stride0=$1 out=$2 here=$(dirname "$0")
show() { echo "\$ $*"; "$@"; }

show "$stride0" tune "$here/gate.mlir" --db "$out/gate.db" --budget "${3:-15}" \
  --shapes 64x768,64x1,768 --shapes 16384x3,16384x1,3 --shapes 4096x4096,4096x1,4096
show "$stride0" compile "$here/gate.mlir" --db "$out/gate.db" -o "$out"
show "$stride0" compile "$here/gate.mlir" --name clamped --schedule "rows form=clamp" -o "$out"
show cc -O1 "$here/demo.c" -I"$out/include" "$out/lib/libgate.a" "$out/lib/libclamped.a" -lm -o "$out/demo"
show "$out/demo"
