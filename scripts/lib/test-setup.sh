#!/usr/bin/env bash
# usage: test-setup.sh PREFIX     adds ONNX Runtime's own build, which is newer than conda-forge's, for its library
set -euo pipefail
"$1/bin/python" -I -m pip install -q --root-user-action=ignore --no-deps --no-compile --target "$1/wheels" onnxruntime==1.32.0
