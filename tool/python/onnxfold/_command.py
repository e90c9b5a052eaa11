"""Runs the bundled command. It is a process of its own, so its protobuf never meets the user's."""

import importlib.util
import json
import os
import subprocess
from pathlib import Path
from typing import Any

PROGRAM = os.path.join(os.path.dirname(__file__), "_bundle", "bin", "onnxfold")


class Error(Exception):
    """What onnxfold raises."""


class BadInputError(Error, ValueError):
    """A wrong option, a model that cannot be read or is invalid, or a failed write."""


class UnsupportedError(Error):
    """An operator or a device is unsupported, or a limit is passed."""


def environment() -> dict[str, str]:
    """This process's, with the way to the ONNX Runtime that this Python would import."""
    variables = dict(os.environ)
    spec = importlib.util.find_spec("onnxruntime")
    if spec and spec.origin:
        variables.setdefault("ONNXFOLD_ONNXRUNTIME", os.path.join(os.path.dirname(spec.origin), "capi"))
    return variables


def run(command: str, flags: list[str], files: list[str], scratch: Path) -> dict[str, Any]:
    """The command's JSON. A check that fails is a result, not an error.

    `scratch` holds what the caller gave in memory. It will be gone, so its path is taken out of names and messages.
    """
    words = [PROGRAM, command, "--json", "-q", *flags, "--", *files]
    pipe = subprocess.PIPE
    with subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, env=environment()) as process:
        try:
            output, errors = process.communicate()
        except BaseException:
            process.terminate()  # Unlike a kill, this lets it remove its temporary files.
            process.wait()
            raise
    output = output.replace(json.dumps(os.path.join(scratch, ""))[1:-1].encode(), b"")
    try:
        data: dict[str, Any] = json.loads(output)
    except ValueError:
        raise Error(f"onnxfold ended with status {process.returncode}: {errors.decode(errors='replace')}") from None
    if "error" in data:
        raise (BadInputError if process.returncode == 2 else UnsupportedError)(data["error"])
    return data
