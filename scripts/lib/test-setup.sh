#!/usr/bin/env bash
# usage: test-setup.sh PREFIX     adds the runtimes that the tests use, as their makers build them
set -euo pipefail
# ONNX Runtime's own build is newer than conda-forge's.
wheels=(onnxruntime==1.32.0)
# For tests/targets; docs/targets.md names these versions. tract has no wheel for aarch64.
if [[ $(uname -m) == x86_64 ]]; then
  wheels+=(openvino==2026.5.1 opencv-python-headless==5.1.0.95 tract==0.23.9)
  wheels+=(numpy==2.4.6 onnx==1.22.0 protobuf==7.35.1 ml_dtypes==0.5.4 typing_extensions==4.16.0)
fi
# Without dependencies, since OpenVINO would bring its telemetry.
"$1/bin/python" -I -m pip install -q --root-user-action=ignore --no-deps --no-compile --target "$1/wheels" "${wheels[@]}"
