#!/usr/bin/env bash
# usage: run.sh ONNXFOLD FILE.py [UNITTEST_ARGS...]     runs tests that have other runtimes as witnesses
set -euo pipefail
source "$(dirname "$(readlink -f "$0")")/../../scripts/lib/environment.sh"
prefix=$(package_set test)
ONNXFOLD=$(readlink -f "$1") PYTHONPATH=$prefix/wheels exec "$prefix/bin/python" -B -s "$root/tests/targets/$2" "${@:3}"
