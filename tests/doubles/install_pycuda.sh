#!/usr/bin/env bash
# Compiles PyCUDA into .venv, for the tests that run it over a stand-in for the driver.
#
#   tests/doubles/install_pycuda.sh CUDA_ROOT    # It needs CUDA's headers and lib/stubs/libcuda.so.
set -euo pipefail
cuda=$(realpath "$1")
bin=$(realpath "$(dirname "$0")/../../.venv/bin")
"$bin/pip" show --quiet pycuda 2>/dev/null && exit
cd "$(mktemp -d)"
"$bin/pip" download --quiet --no-deps --no-build-isolation pycuda==2026.1
tar xf pycuda-*.tar.gz --strip-components=1
"$bin/python" configure.py --cuda-root="$cuda" --no-cuda-enable-curand --cxxflags=-O0
"$bin/pip" install --quiet --no-deps --no-build-isolation .
rm -r "$PWD"
