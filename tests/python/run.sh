#!/usr/bin/env bash
# usage: run.sh ONNXFOLD [UNITTEST_ARGS...]     tests the Python module; `-k Slim` takes only that part
set -euo pipefail
source "$(dirname "$(readlink -f "$0")")/../../scripts/lib/environment.sh"
prefix=$(package_set test)
ONNXFOLD_PROGRAM=$(readlink -f "$1") PYTHONPATH=$root/tool/python:$prefix/wheels \
  exec "$prefix/bin/python" -B -s -m unittest discover -s "$root/tests/python" -p '*_tests.py' "${@:2}"
