#!/usr/bin/env bash
# The first step of action.yml. It says which command to run, and the cache key and prefix of one that must be built.
set -euo pipefail
output() { echo "$1=$2" >>"$GITHUB_OUTPUT"; }
fail() {
  echo "::error title=onnxfold::package: $*"
  exit 2
}

if [[ -n ${INPUT_PACKAGE:-} ]]; then
  mapfile -t found < <(compgen -G "$INPUT_PACKAGE" || true)
  ((${#found[@]} == 1)) || fail "'$INPUT_PACKAGE' must name one file, but matches ${#found[@]}"
  prefix=$(mktemp -d "$RUNNER_TEMP/onnxfold.XXXXXX")
  case ${found[0]} in
    *.whl) python3 -m zipfile -e "${found[0]}" "$prefix" && prefix+=/onnxfold/_bundle ;;
    *.tar.gz) tar -xzf "${found[0]}" -C "$prefix" --strip-components=1 ;;
    *) fail "'${found[0]}' is neither a .whl nor a .tar.gz file" ;;
  esac || fail "'${found[0]}' cannot be unpacked"
  { chmod +x "$prefix/bin/onnxfold" && "$prefix/bin/onnxfold" --version; } ||
    fail "'${found[0]}' holds no onnxfold that runs on $(uname -m)"
  output command "$prefix/bin/onnxfold"
elif installed=$(command -v onnxfold); then
  output command "$installed"
else
  sum=$(cd "$GITHUB_ACTION_PATH" && find . -type f -not -path './build/*' -not -path './.git/*' -print0 |
    sort -z | xargs -0 sha256sum | sha256sum)
  output cache-key "onnxfold-command-$(uname -m)-${sum%% *}"
  output prefix "$RUNNER_TEMP/onnxfold"
  output command "$RUNNER_TEMP/onnxfold/bin/onnxfold"
fi
