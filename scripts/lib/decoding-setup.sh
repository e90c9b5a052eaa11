#!/usr/bin/env bash
# usage: decoding-setup.sh PREFIX     adds what exports a language model to ONNX and to GGUF
set -euo pipefail
"$1/bin/python" -I -m pip install -q --root-user-action=ignore 'optimum-onnx[onnxruntime]==0.1.*' 'gguf==0.19.*'
