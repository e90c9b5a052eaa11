#!/usr/bin/env bash
# usage: onnxruntime-setup.sh PREFIX     keeps only the headers, since the library that runs is the user's own
# The release is an old one because it is small: its header has all of the C API that onnxfold calls.
set -euo pipefail
rm -rf "${1:?}"/{bin,lib}
