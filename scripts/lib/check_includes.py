"""Holds #include lines to the layers of docs/architecture.md. All libraries share one prefix, so the compiler cannot.

It also finds cycles between folders that have the same parent.

usage: check_includes.py FILE...
"""

import graphlib
import itertools
import re
import sys
from pathlib import Path

CORE, IO, MODELS, PUBLIC = "lib/core/", "lib/io/", "models/", "tool/api/include/"
PLANNING = (CORE, "runtime/backend/", "runtime/plan/")
BACKENDS = ("runtime/reference/", "runtime/cpu/", "runtime/opencl/", "runtime/onnxruntime/")
RUNTIME = (*PLANNING, *BACKENDS, "runtime/session/")
ENGINE = (CORE, "passes/targets/", "passes/engine/")
RULES = (*ENGINE, "passes/match/", "runtime/reference/")
PASSES = (*RULES, "passes/", "passes/registry", "passes/rewrite")
# What runs or compares models never sees the passes that it is to judge.
JUDGING = (*RUNTIME, IO, "tool/driver/run/", "tool/driver/outline/", "tool/driver/verify/", "tool/driver/bench/")
DRIVER = (*JUDGING, *PASSES, MODELS, "tool/driver/")

# The parts of the project, and what each may include beside itself: parts, single headers and libraries.
# A file belongs to the longest part that its path starts with.
ALLOWED: dict[str, tuple[str, ...]] = {
    CORE: ("xxhash",),
    IO: (CORE, "onnx/", "google/", "miniz", "toml++/", "png", "turbojpeg"),
    MODELS: (CORE,),
    "runtime/backend/": (CORE,),
    "runtime/plan/": PLANNING,
    "runtime/reference/": PLANNING,
    "runtime/cpu/": (*PLANNING, "hwy/"),
    "runtime/opencl/": (*PLANNING, "CL/"),
    "runtime/onnxruntime/": (*PLANNING, "onnxruntime_"),
    "runtime/session/": RUNTIME,
    "passes/targets/": (CORE, "lib/io/toml.h"),
    "passes/engine/": ENGINE,
    "passes/match/": ENGINE,
    "passes/": (*RULES, "Eigen/"),  # The folders of rules.
    "passes/registry": PASSES,
    "passes/rewrite": PASSES,
    "tool/driver/run/": (*RUNTIME, IO),
    "tool/driver/outline/": (CORE, IO, "tool/driver/run/"),
    "tool/driver/verify/": (*RUNTIME, IO, "tool/driver/run/", "tool/driver/outline/"),
    "tool/driver/bench/": JUDGING,
    "tool/driver/": DRIVER,
    "tool/driver/report/": (
        CORE,
        "runtime/backend/runner.h",
        "passes/engine/journal.h",
        "tool/driver/",
        "tool/driver/run/",
        "tool/driver/outline/",
        "tool/driver/verify/",
        "tool/driver/bench/",
        "nlohmann/",
        "inja/",
    ),
    PUBLIC: (),
    "tool/api/": (*DRIVER, "tool/driver/report/", PUBLIC),
    "tool/cli/": (*DRIVER, "tool/driver/report/", "CLI/", "spdlog/", "mimalloc"),
}
LIBRARIES = {name for names in ALLOWED.values() for name in names if name not in ALLOWED and not name.endswith(".h")}
INCLUDE_FOLDERS = ("", "lib/", PUBLIC)
UNCHECKED = ("tests/", "docs/")


def includes(file: str) -> list[str]:
    """The project's own headers by their paths, and others as they are written."""
    names = re.findall(r'^#include [<"](.+)[>"]', Path(file).read_text(), re.MULTILINE)
    return [next((root + name for root in INCLUDE_FOLDERS if Path(root, name).is_file()), name) for name in names]


def part_of(path: str) -> str | None:
    parts = (part for part in (*ALLOWED, *LIBRARIES, *UNCHECKED) if path.startswith(part))
    return max(parts, key=len, default=None)


def violations(file: str) -> list[str]:
    own = part_of(file)
    if own is None:
        return [f"{file}: its folder is in no layer; add it to scripts/lib/check_includes.py"]
    return [
        f"{file}: {own} may not include {header}"
        for header in includes(file)
        if part_of(header) not in (None, own, *ALLOWED[own]) and header not in ALLOWED[own]
    ]


def sibling_folders(file: str, header: str) -> tuple[str, str] | None:
    """The folders at which the two paths part. None if one's folder holds the other."""
    mine, theirs = Path(file).parent.parts, Path(header).parent.parts
    for depth, (left, right) in enumerate(zip(mine, theirs, strict=False), start=1):
        if left != right:
            return "/".join(mine[:depth]), "/".join(theirs[:depth])
    return None


def cycles(files: list[str]) -> list[str]:
    examples: dict[tuple[str, str], str] = {}
    for file in files:
        for header in includes(file):
            if edge := sibling_folders(file, header):
                examples.setdefault(edge, f"{file} includes {header}")
    found = []
    while True:
        sorter = graphlib.TopologicalSorter[str]()
        for source, target in examples:
            sorter.add(target, source)
        try:
            sorter.prepare()
        except graphlib.CycleError as error:
            folders = error.args[1]
            steps = [examples.pop(edge) for edge in itertools.pairwise(folders)]
            found.append("\n  ".join(["a cycle: " + " -> ".join(folders), *steps]))
        else:
            return found


if __name__ == "__main__":
    checked = [file for file in sys.argv[1:] if not file.startswith(UNCHECKED)]
    sys.exit("\n".join([*(line for file in checked for line in violations(file)), *cycles(checked)]) or None)
