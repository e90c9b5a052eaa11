# shellcheck shell=bash
# Sourced after environment.sh by the scripts that compare onnxfold with other optimizers.

# run_comparison SCRIPT ARGUMENT...   installs the peers once, builds onnxfold unless --tool names one, and runs SCRIPT.
# ONNXFOLD_PYTHON names an interpreter that already has compare-requirements.txt.
run_comparison() {
  local requirements=$root/scripts/lib/compare-requirements.txt peers
  if [[ -z ${ONNXFOLD_PYTHON-} ]]; then
    peers=$cache/compare-$(cksum <"$requirements" | cut -d' ' -f1)
    if [[ ! -e $peers/.complete ]]; then
      say "installing ONNX Runtime, onnxsim and onnxslim into $peers (once)"
      python3 -m pip install -q --upgrade --target "$peers" -r "$requirements" >&2
      touch "$peers/.complete"
    fi
    export PYTHONPATH=$peers
  fi
  [[ " $* " == *" --tool "* ]] || "$root/scripts/build" onnxfold >&2
  exec "${ONNXFOLD_PYTHON:-python3}" -B "$root/scripts/lib/$1" --tool "$root/build/bin/onnxfold" "${@:2}"
}
