"""Runs clang-tidy on each C++ source, unless it passed before with the same flags and the same files included.

usage: run_clang_tidy.py CACHE_FOLDER FILE...     from the project's root, after a release build
"""

import functools
import hashlib
import json
import os
import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path.cwd()
BUILD = ROOT / "build"
PREFIX = os.environ["ONNXFOLD_PREFIX"]
# The flags are GCC's, and so are the standard headers.
CLANG_FLAGS = [
    "-Wno-unknown-warning-option",
    "-Wno-error",
    f"--gcc-toolchain={PREFIX}",
    f"--sysroot={PREFIX}/{platform.machine()}-conda-linux-gnu/sysroot",
]


def output_of(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def included_files() -> dict[Path, set[Path]]:
    """For each source that is built and up to date, the project's files that the compiler read."""
    result: dict[Path, set[Path]] = {}
    for block in output_of("ninja", "-C", str(BUILD), "-t", "deps").split("\n\n"):
        head, *lines = block.strip().split("\n")
        own = [line.strip() for line in lines if PREFIX not in line]
        files = [Path(os.path.normpath(BUILD / line)) for line in own]
        if files and head.endswith("(VALID)"):
            result[files[0]] = {file for file in files if file.is_relative_to(ROOT)}
    return result


@functools.cache
def digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


def main() -> int:
    passed = Path(sys.argv[1])
    passed.mkdir(parents=True, exist_ok=True)
    sources = [ROOT / name for name in sys.argv[2:] if name.endswith(".cpp")]
    database = json.loads((BUILD / "compile_commands.json").read_text())
    commands = {Path(entry["file"]): entry["command"].replace(str(ROOT), "") for entry in database}
    includes = included_files()
    settings = [output_of("clang-tidy", "--version"), digest(ROOT / ".clang-tidy"), *CLANG_FLAGS]

    def stamp_of(source: Path) -> Path | None:
        if source not in commands or source not in includes:
            return None
        parts = [*settings, commands[source], *sorted(map(digest, includes[source]))]
        return passed / hashlib.sha256("\n".join(parts).encode()).hexdigest()

    def is_clean(source: Path) -> bool:
        stamp = stamp_of(source)
        if stamp and stamp.exists():
            return True
        flags = [f"--extra-arg={flag}" for flag in CLANG_FLAGS]
        command = ["clang-tidy", "-p", str(BUILD), "--quiet", *flags, str(source)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode:
            print(done.stdout or done.stderr, flush=True)
        elif stamp:
            stamp.touch()
        return done.returncode == 0

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(is_clean, sources))
    print(f"clang-tidy: {results.count(False)} of {len(results)} files have findings")
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main())
