#!/usr/bin/env bash
# usage: installed.sh CMAKE BUILD COMPILER NINJA     installs, moves the tree, and uses it as command, library and module
set -euo pipefail
cmake=$1 build=$2 compiler=$3 ninja=$4
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
prefix="$scratch/moved here"
"$cmake" --install "$build" --prefix "$scratch/installed" >/dev/null
mv "$scratch/installed" "$prefix"

echo "only glibc comes from outside the tree"
for file in bin/onnxfold lib/libonnxfold.so; do
  needed=$(env -u LD_LIBRARY_PATH ldd "$prefix/$file")
  if grep '=>' <<<"$needed" | grep -vF "$prefix" | grep -vE '^\s*lib(c|m|dl|pthread|rt)\.so'; then exit 1; fi
done

mkdir -p "$scratch/wheel/onnxfold"
ln -s "$prefix" "$scratch/wheel/onnxfold/_bundle"
tar -c -C "$scratch" "moved here" | gzip -1 >"$scratch/onnxfold.tar.gz"
(cd "$scratch/wheel" && "$cmake" -E tar cf ../onnxfold.whl --format=zip onnxfold/_bundle/{bin,lib/onnxfold,share})
tests/install/packages.sh "$scratch"/onnxfold.{tar.gz,whl}

echo "the example builds against the package, and its pass fires"
"$cmake" -S docs/custom-pass -B "$scratch/example" -G Ninja -DCMAKE_MAKE_PROGRAM="$ninja" \
  -DCMAKE_CXX_COMPILER="$compiler" -DCMAKE_PREFIX_PATH="$prefix" >/dev/null
"$cmake" --build "$scratch/example"
"$scratch/example/custom_pass" docs/custom-pass/exps.onnxtxt "$scratch/out.onnx" |
  grep -x '3 nodes became 2; rewrites by merge-exps: 1'
env -i "$prefix/bin/onnxfold" verify docs/custom-pass/exps.onnxtxt "$scratch/out.onnx"

if python3 -c 'import sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null; then
  mkdir -p "$scratch/python/onnxfold"
  cp tool/python/onnxfold/*.py "$scratch/python/onnxfold"
  ln -s "$prefix" "$scratch/python/onnxfold/_bundle"
  PYTHONPATH=$scratch/python python3 -B tests/install/module_tests.py
else
  echo "the Python module is not tested: there is no Python 3.10 or later"
fi
