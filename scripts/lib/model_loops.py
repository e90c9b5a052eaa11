"""Finds the hot loop of each kernel in aarch64 assembly, and asks llvm-mca how many cycles it takes.

usage: model_loops.py LLVM_MCA < ASSEMBLY
"""

import re
import subprocess
import sys
from collections import deque
from dataclasses import dataclass

# Both cores start two of each of these instructions per cycle, but only one smlal.
CORES = {"N1": "neoverse-n1", "N2": "neoverse-n2"}
PER_CYCLE = {"fmla": 2, "sdot": 2, "smmla": 2, "smlal": 1}
ITERATIONS = 200


@dataclass(frozen=True)
class Kernel:
    title: str
    function: str
    instruction: str
    # So many of them make one iteration, which tells the hot loop from the loops around it and from remainders.
    count: int
    # For a loop of so few iterations that the rest of its tile matters.
    iterations_per_tile: int = 0
    goal: float = 0


def depthwise(size: int, stride: int) -> Kernel:
    vectors = 4 if size == 3 else 2
    function = f"convolveTiles<{size}, {stride}, 7, {vectors}>"
    return Kernel(f"depthwise {size}x{size}, stride {stride}", function, "fmla", size * 7 * vectors, size, 0.7)


KERNELS = [
    Kernel("GEMM 5x16", r"multiplyTiles<float, 5, 4, false, 1>", "fmla", 80),
    Kernel("GEMM 5x8", r"multiplyTiles<float, 5, 2, false, 1>", "fmla", 40),
    Kernel("GEMM 5x16, float16 weights", r"multiplyTiles<unsigned short, 5, 4, false, 1>", "fmla", 80),
    *(depthwise(size, stride) for size in (3, 5, 7) for stride in (1, 2)),
    Kernel("int8 GEMM 4x16", r"multiplyTile<.*ByMatrices, 4, 4>", "smmla", 32),
    Kernel("int8 GEMM 5x16", r"multiplyTile<.*ByDots<\S*DotFormat\)1>, 5, 4>", "sdot", 80),
    Kernel("int8 GEMM 5x16", r"multiplyTile<.*ByDots<\S*DotFormat\)2>, 5, 4>", "smlal", 160),
    Kernel("int8 depthwise", r"Depthwise<\S*DotFormat\)1, 16l>::run", "sdot", 16),
    Kernel("4-bit weights, one row", r"multiplyRounded<.*, 4>", "sdot", 96),
    Kernel("4-bit weights, one row", r"multiplyScaled<4>", "fmla", 32),
    Kernel("8-bit weights, one row", r"multiplyRounded<.*, 8>", "sdot", 96),
    Kernel("8-bit weights, one row", r"multiplyScaled<8>", "fmla", 16),
]


def count(lines: list[str], pattern: str) -> int:
    return sum(bool(re.search(pattern, line)) for line in lines)


def is_product(line: str, instruction: str) -> bool:
    """Only those of inline assembly count, which have a space where the compiler's own have a tab."""
    return line.startswith((f"{instruction} ", f"{instruction}2 "))


class Function:
    def __init__(self, assembly: str, name: str) -> None:
        found = re.search(rf"^\S.*{name}.*:\n(?s:(.*?))\.cfi_endproc", assembly, re.M)
        if not found:
            sys.exit(f"the assembly has no function {name}")
        self.code: list[str] = []
        self.labels: dict[str, int] = {}
        for line in map(str.strip, found[1].splitlines()):
            if line.endswith(":"):
                self.labels[line[:-1]] = len(self.code)
            elif line and line[0] not in "./#":
                self.code.append(line)

    def successors(self, index: int) -> list[int]:
        words = self.code[index].split()
        jumps = [self.labels[words[-1]]] if words[-1] in self.labels else []
        return jumps if words[0] in ("b", "ret") or index + 1 == len(self.code) else [index + 1, *jumps]

    def shortest_loop(self, kernel: Kernel, stores: bool) -> list[str]:
        """The shortest way from a label back to it through one iteration's products, with or without a result."""
        multiplies = [int(is_product(line, kernel.instruction)) for line in self.code]
        writes = [bool(re.match(r"st\w+\s+[qsd{][^\[]*\[x", line)) for line in self.code]
        starts = {to for index in range(len(self.code)) for to in self.successors(index) if to <= index}
        loops = []
        for start in sorted(starts):
            first, goal = (start, 0, False), (start, kernel.count, stores)
            ways: dict[tuple[int, int, bool], list[str]] = {first: []}
            waiting = deque([first])
            while waiting and goal not in ways:
                index, products, stored = state = waiting.popleft()
                for successor in self.successors(index):
                    following = (successor, products + multiplies[index], stored or writes[index])
                    if following not in ways and following[1] <= kernel.count and following[2] <= stores:
                        ways[following] = [*ways[state], self.code[index]]
                        waiting.append(following)
            if goal in ways:
                loops.append(ways[goal])
        if not loops:
            sys.exit(f"{kernel.title} has no loop of {kernel.count} {kernel.instruction}")
        return min(loops, key=len)


def share_of_limit(loop: list[str], instruction: str, core: str, mca: str) -> float:
    command = [mca, "-mtriple=aarch64", f"-mcpu={CORES[core]}", f"-iterations={ITERATIONS}"]
    report = subprocess.run(command, input="\n".join(loop), capture_output=True, text=True, check=True).stdout
    cycles = int(re.findall(r"Total Cycles:\s+(\d+)", report)[0]) / ITERATIONS
    return sum(is_product(line, instruction) for line in loop) / PER_CYCLE[instruction] / cycles


def main() -> int:
    assembly, mca, faults = sys.stdin.read(), sys.argv[1], []
    print("| inner loop | multiplies | instructions | N1 | N2 | whole tile, N1 | whole tile, N2 |")
    print("| --- | ---: | ---: | ---: | ---: | ---: | ---: |")
    for kernel in KERNELS:
        function = Function(assembly, kernel.function)
        loop = function.shortest_loop(kernel, stores=False)
        cores = ["N2"] if kernel.instruction == "smmla" else CORES
        shares = {core: share_of_limit(loop, kernel.instruction, core, mca) for core in cores}
        whole = {}
        if kernel.iterations_per_tile:
            tile = loop * (kernel.iterations_per_tile - 1) + function.shortest_loop(kernel, stores=True)
            whole = {core: share_of_limit(tile, kernel.instruction, core, mca) for core in cores}
        cells = [f"{column[core]:.0%}" if core in column else "" for column in (shares, whole) for core in CORES]
        print(f"| {kernel.title} | {kernel.count} `{kernel.instruction}` | {len(loop)} | {' | '.join(cells)} |")
        if count(loop, r"\[sp"):
            faults.append(f"{kernel.title} touches the stack")
        if min(shares.values()) < kernel.goal:
            faults.append(f"{kernel.title} is below {kernel.goal:.0%}")
    for fault in faults:
        print(fault, file=sys.stderr)
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
