#!/usr/bin/env bash
# Installs the runtime, TensorRT's bindings and PyCUDA into a virtual environment.
#
#   sudo export/install.sh [/opt/ssn_tf] [BUNDLE]
#
# It ends with `ssn_tf doctor`, which also builds and tries the engines of a bundle if it has one.
#
# For a Jetson with JetPack 6.1 or newer, or a server with NVIDIA's driver and the CUDA toolkit,
# on Ubuntu or Debian. It has not been run on either.
set -euo pipefail
project=$(cd "$(dirname "$0")/.." && pwd)
venv=${1:-/opt/ssn_tf}
extra=tensorrt

# PyCUDA is compiled here, against the toolkit's headers.
export CUDA_ROOT=${CUDA_ROOT:-/usr/local/cuda}
export PATH=$CUDA_ROOT/bin:$PATH
if ! command -v nvcc >/dev/null; then
    echo "There is no CUDA toolkit in $CUDA_ROOT. Install it (on a Jetson: apt install" \
        "nvidia-jetpack), or set CUDA_ROOT." >&2
    exit 1
fi
apt-get update
apt-get install --yes build-essential python3-dev python3-venv

if [ -f /etc/nv_tegra_release ]; then
    # TensorRT and GStreamer come with JetPack, for the system's Python alone.
    apt-get install --yes python3-libnvinfer python3-gi gir1.2-gst-plugins-base-1.0
    /usr/bin/python3 -m venv --system-site-packages "$venv"
else
    driver=$(nvidia-smi --query-gpu=driver_version --format=csv,noheader --id=0) ||
        { echo "nvidia-smi failed: $driver" >&2; driver=0; }
    if [ "${driver%%.*}" -ge 580 ]; then extra=tensorrt-cu13; fi
    python3 -m venv "$venv"
fi
"$venv/bin/pip" install --upgrade pip
"$venv/bin/pip" install --constraint "$project/constraints.txt" "${project}[page,$extra]"
"$venv/bin/ssn_tf" doctor ${2:+"--model=$2"}
