#!/usr/bin/env bash
# usage: test-setup.sh PREFIX     adds the runtimes that the tests use, as their makers build them
# ONNX Runtime's own build is newer than conda-forge's. docs/targets.md names the versions of the others.
# Dependencies are listed by hand, since OpenVINO would bring its telemetry.
set -euo pipefail
"$1/bin/python" -I -m pip install -q --root-user-action=ignore --no-deps --no-compile --target "$1/wheels" \
  onnxruntime==1.32.0 openvino==2026.5.1 opencv-python-headless==5.1.0.95 tract==0.23.9 \
  numpy==2.4.6 onnx==1.22.0 protobuf==7.35.1 ml_dtypes==0.5.4 typing_extensions==4.16.0
