"""Finds the command. It runs as a process of its own, so its protobuf never meets the user's."""

import importlib.util
import os
import shutil
import subprocess
from pathlib import Path

from ._errors import Error

_PACKAGE = Path(__file__).resolve().parent


def find_program(search_path: bool = True) -> str:
    """The one that ONNXFOLD_PROGRAM names, the wheel's, the checkout's, or the one on the PATH."""
    if chosen := os.environ.get("ONNXFOLD_PROGRAM"):
        if found := shutil.which(chosen):
            return found
        raise Error(f"ONNXFOLD_PROGRAM names {chosen!r}, which is no program")
    places = [str(_PACKAGE / "_bundle/bin/onnxfold")]
    if _PACKAGE.match("tool/python/onnxfold"):
        places.append(str(_PACKAGE.parents[2] / "build/bin/onnxfold"))
    if search_path:
        places.append("onnxfold")
    for place in places:
        if found := shutil.which(place):
            return found
    raise Error("the onnxfold command was not found: install the wheel, run scripts/build, or put it on the PATH")


def environment() -> dict[str, str]:
    """This process's, with the way to the ONNX Runtime that this Python would import."""
    variables = dict(os.environ)
    # The command on the PATH may be a wheel's script, which must import that wheel and not this copy.
    variables.pop("PYTHONPATH", None)
    spec = importlib.util.find_spec("onnxruntime")
    if spec and spec.origin:
        variables.setdefault("ONNXFOLD_ONNXRUNTIME", os.path.join(os.path.dirname(spec.origin), "capi"))
    return variables


def version() -> str:
    return subprocess.check_output([find_program(), "--version"], env=environment(), text=True).split()[-1]
