#!/usr/bin/env bash
# usage: packages.sh PACKAGE...     gives each wheel or archive to the action's steps, and looks for its licence texts
set -euo pipefail
root=$(dirname "$(readlink -f "$0")")/../..
RUNNER_TEMP=$(mktemp -d)
trap 'rm -rf "$RUNNER_TEMP"' EXIT
export RUNNER_TEMP GITHUB_OUTPUT=$RUNNER_TEMP/output

for package in "$@"; do
  echo "the action runs $package"
  : >"$GITHUB_OUTPUT"
  INPUT_PACKAGE=$package "$root/scripts/lib/action-setup.sh"
  command=$(sed -n 's/^command=//p' "$GITHUB_OUTPUT")
  ONNXFOLD=$command INPUT_MODELS=$root/models/sample.onnxtxt INPUT_REPORT_DIR=$RUNNER_TEMP GITHUB_STEP_SUMMARY='' \
    "$root/scripts/lib/check-action.sh" | grep -x '1 model passed.'

  echo "it has the licences of all that is in it"
  prefix=${command%/bin/onnxfold}
  licences=$prefix/share/doc/onnxfold/third-party
  while read -r name _; do
    compgen -G "$licences/$name/*" >/dev/null || { echo "$name has no licence text"; exit 1; }
  done <"$licences/packages.txt"
  for name in eigen libpng libjpeg-turbo libprotobuf onnx; do grep "^$name " "$licences/packages.txt"; done
  for name in libgcc libstdcxx; do
    grep -rl 'GNU GENERAL PUBLIC LICENSE' "$licences/$name"
    grep -rl 'GCC RUNTIME LIBRARY EXCEPTION' "$licences/$name"
  done
done
