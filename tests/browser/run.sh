#!/usr/bin/env bash
# usage: run.sh ONNXFOLD [UNITTEST_ARGS...]     drives the HTML reports in headless Chromium; `-k search` picks tests
set -euo pipefail
source "$(dirname "$(readlink -f "$0")")/../../scripts/lib/environment.sh"
source "$root/scripts/lib/browser.sh"
find_chromium >/dev/null || { echo "skipped: there is no Chromium"; exit 77; }
ONNXFOLD=$(readlink -f "$1") browser_python -m unittest discover -s "$root/tests/browser" -p '*_tests.py' "${@:2}"
