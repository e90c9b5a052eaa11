"""The `onnxfold` command."""

import os
import sys

from ._errors import Error
from ._program import environment, find_program


def main() -> None:
    try:
        # The command on the PATH may be this very function.
        program = find_program(search_path=False)
    except Error as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(3)
    os.execve(program, ["onnxfold", *sys.argv[1:]], environment())


if __name__ == "__main__":
    main()
