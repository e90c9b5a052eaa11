"""Holds #include lines to the layers of docs/architecture.md. All libraries share one prefix, so the compiler cannot.

usage: check_includes.py FILE...
"""

import re
import sys
from pathlib import Path

PROJECT = ("core/", "io/", "runtime/", "passes/", "flow/", "models/", "tool/", "onnxfold/")
LIBRARIES = (
    "onnx/",
    "google/",
    "hwy/",
    "CL/",
    "CLI/",
    "spdlog/",
    "nlohmann/",
    "inja/",
    "toml++/",
    "miniz",
    "xxhash",
    "mimalloc",
)
RUNNING = ("core/", "io/", "runtime/", "flow/run/")
# What each folder may include of the two lists above. The longest matching folder counts.
ALLOWED = {
    "lib/core/": ("core/", "xxhash"),
    "lib/io/": ("core/", "io/", "onnx/", "google/", "miniz"),
    "runtime/": ("core/", "runtime/"),
    "runtime/cpu/": ("core/", "runtime/", "hwy/"),
    "runtime/opencl/": ("core/", "runtime/", "CL/"),
    "passes/": ("core/", "passes/", "runtime/reference/", "runtime/plan/constant_node.h"),
    "models/": ("core/", "models/"),
    "lib/flow/": ("core/", "io/", "runtime/", "passes/", "flow/"),
    "lib/flow/run/": RUNNING,
    "lib/flow/verify/": (*RUNNING, "flow/verify/"),
    "lib/flow/bench/": (*RUNNING, "flow/verify/", "flow/bench/"),
    "lib/flow/report/": ("core/", "flow/", "passes/engine/journal.h", "runtime/exec/runner.h", "nlohmann/", "inja/"),
    "lib/include/": ("onnxfold/",),
    "lib/api/": ("core/", "passes/", "flow/", "onnxfold/"),
    "tool/": (*PROJECT, "CLI/", "spdlog/", "toml++/", "mimalloc"),
}


def violations(file: str) -> list[str]:
    folder = max((folder for folder in ALLOWED if file.startswith(folder)), key=len, default=None)
    if folder is None:
        return []
    headers = re.findall(r'^#include [<"](.+)[>"]', Path(file).read_text(), re.MULTILINE)
    return [
        f"{file}: {folder} may not include {header}"
        for header in headers
        if header.startswith(PROJECT + LIBRARIES) and not header.startswith(ALLOWED[folder])
    ]


if __name__ == "__main__":
    found = [line for file in sys.argv[1:] for line in violations(file)]
    sys.exit("\n".join(found) or None)
