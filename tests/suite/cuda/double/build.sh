#!/bin/sh
# Builds the double into a folder. With that folder first on LD_LIBRARY_PATH, `--device cuda` runs on the host.
set -e
sources=$(dirname "$0")
mkdir -p "$1"
# Fortified longjmp refuses to change stacks.
g++ -std=c++17 -O1 -U_FORTIFY_SOURCE -shared -fPIC "$sources/double.cpp" -ldl -o "$1/libcuda.so"
cp "$sources/shim.h" "$1"
for library in nvrtc cusparse cublas; do ln -sf libcuda.so "$1/lib$library.so"; done
