# shellcheck shell=bash
# Sourced by the other scripts: installs package sets from conda-forge into the user's cache.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
cache=${ONNXFOLD_TOOLS:-${XDG_CACHE_HOME:-$HOME/.cache}/onnxfold/tools}
# ONNX Runtime's own builds upload usage events unless this is set when they start.
export ORT_DISABLE_TELEMETRY=1
# Protobuf and ONNX are not instrumented, so ASan's notes on their containers and arenas would be wrong.
asan_options=detect_container_overflow=0:allow_user_poisoning=0

say() { echo "onnxfold set-up: $*" >&2; }

# create_prefix PREFIX PLATFORM SPEC...   with whichever client is at hand.
create_prefix() {
  local prefix=$1 platform=$2 client
  shift 2
  for client in ${ONNXFOLD_CONDA-micromamba mamba conda}; do
    if command -v "$client" >/dev/null; then
      CONDA_SUBDIR=$platform "$client" create -y -q -p "$prefix" --override-channels -c conda-forge "$@" >&2
      return
    fi
  done
  if [[ ! -d $cache/py-rattler/rattler ]] && ! python3 -c 'import rattler' 2>/dev/null; then
    say "no conda client found; using py-rattler"
    python3 -m pip install -q --target "$cache/py-rattler" 'py-rattler==0.26.*' >&2 ||
      { say "this needs micromamba, mamba, conda, or Python 3.10 or later with pip"; return 1; }
  fi
  PYTHONPATH=$cache/py-rattler${PYTHONPATH:+:$PYTHONPATH} \
    python3 "$root/scripts/lib/install_packages.py" "$prefix" "$platform" "$@" >&2
}

host_platform() {
  case "$(uname -s)-$(uname -m)" in
    Linux-x86_64) echo linux-64 ;;
    Linux-aarch64) echo linux-aarch64 ;;
    *) say "only Linux on x86-64 and aarch64 is supported"; return 1 ;;
  esac
}

# package_set NAME [PLATFORM]   installs NAME-packages.txt once per content, and prints its prefix.
# NAME-setup.sh, where there is one, completes the prefix.
package_set() {
  local list=$root/scripts/lib/$1-packages.txt setup=$root/scripts/lib/$1-setup.sh platform prefix specs
  [[ -e $setup ]] || setup=
  platform=${2:-$(host_platform)} || return
  prefix=$cache/$1-$(cat "$list" ${setup:+"$setup"} | cksum | cut -d' ' -f1)
  if [[ ! -e $prefix/.complete ]]; then
    mkdir -p "$cache"
    (
      flock 9
      [[ -e $prefix/.complete ]] && exit
      say "installing the $1 packages into $prefix (once)"
      mapfile -t specs < <(sed "s/_linux-64/_$platform/" "$list")
      rm -rf "$prefix"
      # The prefix is as private as a virtual environment, but pip does not know that.
      export PIP_REQUIRE_VIRTUALENV=0
      create_prefix "$prefix" "$platform" "${specs[@]}" && "${setup:-true}" "$prefix" >&2 && touch "$prefix/.complete"
    ) 9>"$cache/$1.lock" || return
  fi
  echo "$prefix"
}

# use_compiler_of PREFIX
use_compiler_of() {
  export PATH=$1/bin:$PATH CXX=$1/bin/$(uname -m)-conda-linux-gnu-g++
  unset CFLAGS CXXFLAGS CPPFLAGS LDFLAGS
}

# Exports what CMakePresets.json and cmake/Dependencies.cmake read.
use_build_packages() {
  ONNXFOLD_PREFIX=$(package_set build) || return
  # The header is the same for every machine, so all take it from one package.
  ONNXFOLD_ONNXRUNTIME_HEADERS=$(CONDA_OVERRIDE_GLIBC=2.28 package_set onnxruntime linux-64) || return
  use_compiler_of "$ONNXFOLD_PREFIX"
  export ONNXFOLD_PREFIX ONNXFOLD_ONNXRUNTIME_HEADERS CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1
}

# Exports what cmake/aarch64.cmake reads.
use_cross_packages() {
  ONNXFOLD_CROSS_TOOLS=$(package_set cross) || return
  # A client cannot tell the C library of a machine that it does not run on.
  ONNXFOLD_CROSS_LIBRARIES=$(CONDA_OVERRIDE_GLIBC=2.28 package_set aarch64 linux-aarch64) || return
  export ONNXFOLD_CROSS_TOOLS ONNXFOLD_CROSS_LIBRARIES
}
