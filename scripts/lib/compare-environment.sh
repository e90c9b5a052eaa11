# shellcheck shell=bash
# Sourced after environment.sh by the scripts that compare onnxfold with other optimizers.

# use_requirements NAME [PIP_FLAG...]   installs NAME-requirements.txt once, and adds it to PYTHONPATH.
# ONNXFOLD_PYTHON names an interpreter that already has the packages.
use_requirements() {
  local requirements=$root/scripts/lib/$1-requirements.txt folder
  [[ -z ${ONNXFOLD_PYTHON-} ]] || return 0
  folder=$cache/$1-$(cksum <"$requirements" | cut -d' ' -f1)
  if [[ ! -e $folder/.complete ]]; then
    say "installing $requirements into $folder (once)"
    python3 -m pip install -q --upgrade --target "$folder" -r "$requirements" "${@:2}" >&2
    touch "$folder/.complete"
  fi
  export PYTHONPATH=$folder${PYTHONPATH:+:$PYTHONPATH}
}

# export_trained NAME...   exports these models with their trained weights, once.
export_trained() {
  local name folder=$cache/published-models/exported
  for name; do
    [[ -e $folder/$name.onnx ]] || "$root/scripts/benchmark-models" "$folder" "$name" >&2
  done
}

# run_comparison SCRIPT ARGUMENT...   installs the peers, builds onnxfold unless --tool names one, and runs SCRIPT.
run_comparison() {
  use_requirements compare
  [[ " $* " == *" --tool "* ]] || "$root/scripts/build" onnxfold >&2
  exec "${ONNXFOLD_PYTHON:-python3}" -B "$root/scripts/lib/$1" --tool "$root/build/bin/onnxfold" "${@:2}"
}
