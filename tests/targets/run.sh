#!/usr/bin/env bash
# usage: run.sh ONNXFOLD [UNITTEST_ARGS...]     tests the profiles against their runtimes; `Tract` takes only that one
set -euo pipefail
source "$(dirname "$(readlink -f "$0")")/../../scripts/lib/environment.sh"
prefix=$(package_set test)
ONNXFOLD=$(readlink -f "$1") PYTHONPATH=$prefix/wheels exec "$prefix/bin/python" -B -s "$root/tests/targets/target_tests.py" "${@:2}"
