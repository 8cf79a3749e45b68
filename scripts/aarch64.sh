#!/usr/bin/env bash
# Runs `detect` on aarch64 under QEMU, with JetPack 6's Python and pins, and compares it with x86.
#
#   scripts/aarch64.sh BUNDLE VIDEO WORK
#
# It needs `make install`, micromamba, and Debian's qemu-user-static.
set -euo pipefail
project=$(cd "$(dirname "$0")/.." && pwd)
bundle=$1 video=$2 work=$(realpath -m "$3")
bin=$project/.venv/bin

# JetPack 6 has glibc 2.35.
[ -d "$work/arm" ] || micromamba create --yes --quiet --channel conda-forge --prefix "$work/arm" \
    --platform linux-aarch64 python=3.10 sysroot_linux-aarch64=2.34
"$bin/uv" pip install --quiet --python "$bin/python" --target "$work/site" --only-binary=:all: \
    --python-version=3.10 --python-platform=aarch64-manylinux_2_34 \
    --constraints "$project/constraints.txt" --requirements "$project/pyproject.toml"

detect=(-m ssn_tf.detect "--model=$bundle" --backend=onnxruntime "$video")
"$bin/python" "${detect[@]}" >"$work/x86.jsonl"
# An Orin's cores are Cortex-A78AE, which have the instructions of an A76.
PYTHONPATH=$project:$work/site LD_LIBRARY_PATH=$work/arm/lib qemu-aarch64-static -cpu cortex-a76 \
    -L "$work/arm/aarch64-conda-linux-gnu/sysroot" "$work/arm/bin/python3.10" "${detect[@]}" >"$work/arm.jsonl"

"$bin/python" - "$work/x86.jsonl" "$work/arm.jsonl" <<'END'
import json, sys
x86, arm = ([json.loads(line) for line in open(path)] for path in sys.argv[1:])
labels = [[event["label"] for event in events] for events in (x86, arm)]
if not x86 or labels[0] != labels[1]:
    sys.exit(f"x86 found {labels[0]}, and aarch64 {labels[1]}.")
print(f"The same {len(x86)} events. The largest differences:")
for key in ("start", "end", "score"):
    print(f"{key} {max(abs(ours[key] - theirs[key]) for ours, theirs in zip(x86, arm)):.3f}")
END
