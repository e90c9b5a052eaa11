# shellcheck shell=bash
# Sourced after environment.sh by what drives a browser.

# Prints the path of Chromium. ONNXFOLD_CHROMIUM names another.
find_chromium() {
  local name
  for name in ${ONNXFOLD_CHROMIUM:-chromium-headless-shell chromium google-chrome}; do
    command -v "$name" && return
  done
  return 1
}

# browser_python SCRIPT [ARGS...]   runs it with Playwright and report_browser.py.
browser_python() {
  local prefix
  ONNXFOLD_CHROMIUM=$(find_chromium) || { say "this needs Chromium: install chromium-headless-shell"; return 1; }
  prefix=$(package_set browser) || return
  ONNXFOLD_CHROMIUM=$ONNXFOLD_CHROMIUM PYTHONPATH=$root/scripts/lib "$prefix/bin/python" -B -s "$@"
}
