#!/usr/bin/env bash
# usage: build-setup.sh PREFIX     compiles ONNX's library into the prefix of build-packages.txt
# conda-forge's build of that library lags behind the models that people write, so it comes from ONNX's source release.
set -euo pipefail
source "$(dirname "$(readlink -f "$0")")/environment.sh"
version=1.24.0
sha256=71c1e22aaca5228f64475bdc6b0ae95b71156967fcc0a0792df23ec186d46350

prefix=$1
python=$(package_set pip)/bin/python
use_compiler_of "$prefix"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

say "compiling ONNX $version (once)"
echo "onnx==$version --hash=sha256:$sha256" >requirements.txt
"$python" -I -m pip download -q --no-deps --no-binary onnx --no-build-isolation --require-hashes -r requirements.txt
cmake -E tar xf "onnx-$version.tar.gz"
# Lite messages register no names with protobuf, so they cannot clash with another ONNX in the process.
{
  cmake -S "onnx-$version" -B build -G Ninja -DCMAKE_PREFIX_PATH="$prefix" -DCMAKE_INSTALL_PREFIX="$prefix" \
    -DCMAKE_INSTALL_LIBDIR=lib -DCMAKE_BUILD_TYPE=Release -DCMAKE_CXX_FLAGS_RELEASE="-O2 -DNDEBUG" \
    -DCMAKE_CXX_STANDARD=20 -DCMAKE_CXX_SCAN_FOR_MODULES=OFF -DPython3_EXECUTABLE="$python" \
    -DCMAKE_FIND_PACKAGE_PREFER_CONFIG=ON -DONNX_USE_PROTOBUF_SHARED_LIBS=ON -DONNX_USE_UNITY_BUILD=ON \
    -DONNX_USE_LITE_PROTO=ON -DFETCHCONTENT_FULLY_DISCONNECTED=ON &&
    ninja -C build -j "${ONNXFOLD_JOBS:-$(nproc)}" install
} >log 2>&1 || { cat log >&2; exit 1; }
install -D -m 644 "onnx-$version/LICENSE" "$prefix/share/licenses/onnx-$version/LICENSE"
