#!/usr/bin/env bash
# Installs a wheel in a new Debian 12 root that has only Python and gcc, and uses it. Needs root and
# debootstrap. usage: bare_root.sh WHEEL
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
root=$(mktemp -d)
trap 'rm -rf --one-file-system "$root"' EXIT

debootstrap --variant=minbase --include=python3-venv,gcc,libc6-dev bookworm "$root" >/dev/null
"$checkout/.venv/bin/pip" download --quiet --disable-pip-version-check --dest "$root/wheels" "$1"
cp "$checkout/examples/add.mlir" "$root"
cat >"$root/use.sh" <<'SCRIPT'
set -eu
mount -t proc proc /proc
python3 -m venv /venv
/venv/bin/pip install --quiet --no-index --find-links /wheels stride0
/venv/bin/python -c "
import numpy, stride0
x = numpy.ones((2, 3), 'f')
assert stride0.compile('/add.mlir')(x, x[:1]).sum() == 12"
PATH=/nowhere /venv/bin/stride0 compile /add.mlir -o /out 2>&1 | grep 'It comes with a C compiler'
SCRIPT
unshare --mount env -i PATH=/usr/sbin:/usr/bin HOME=/root chroot "$root" sh /use.sh
echo "The wheel works with only Python and gcc."
