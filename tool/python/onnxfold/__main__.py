"""The `onnxfold` command."""

import os
import sys

from ._command import PROGRAM, environment


def main() -> None:
    os.execve(PROGRAM, ["onnxfold", *sys.argv[1:]], environment())


if __name__ == "__main__":
    main()
