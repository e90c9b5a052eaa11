"""Finds the hot loop of each kernel in aarch64 assembly, and asks llvm-mca how many cycles it takes.

usage: model_loops.py LLVM_MCA < ASSEMBLY
"""

import re
import subprocess
import sys

FMAS_PER_CYCLE = 2
ITERATIONS = 200
KERNELS = {
    "multiplyTiles<float, 5, 4, false, 1>": "GEMM 5x16",
    "multiplyTiles<float, 5, 2, false, 1>": "GEMM 5x8",
    "multiplyTiles<unsigned short, 5, 4, false, 1>": "GEMM 5x16, float16 weights",
    **{
        f"convolveTile<{size}, {stride}, 7>": f"depthwise {size}x{size}, stride {stride}"
        for size in (3, 5, 7)
        for stride in (1, 2)
    },
}


def body_of(assembly: str, function: str) -> list[str]:
    found = re.search(rf"^\S[^\n]*{re.escape(function)}[^\n]*:\n(.*?)\.cfi_endproc", assembly, re.M | re.S)
    if not found:
        sys.exit(f"the assembly has no function {function}")
    lines = (line.strip() for line in found[1].splitlines())
    return [line for line in lines if line and (line.endswith(":") or line[0] not in "./#")]


def count(lines: list[str], pattern: str) -> int:
    return sum(bool(re.search(pattern, line)) for line in lines)


def hot_loop(body: list[str]) -> list[str]:
    """Of the loops that multiply and store no result, the shortest among those with the most multiply-adds."""
    labels = {line[:-1]: index for index, line in enumerate(body) if line.endswith(":")}
    loops = []
    for index, line in enumerate(body):
        start = labels.get(line.split()[-1], index)
        loop = [each for each in body[start : index + 1] if not each.endswith(":")]
        if start < index and not count(loop, r"^(st\w+\s+[qsd{][^\[]*\[x|ret)"):
            loops.append(loop)
    # A loop over taps holds the loop over depth and its short remainder, whose multiply-adds are not by a late lane.
    by_lane = [loop for loop in loops if count(loop, r"^fmla.*\.s\[3\]")]
    if by_lane:
        return min(by_lane, key=len)
    return max(loops, key=lambda loop: (count(loop, "^fmla"), -len(loop)))


def cycles_of(loop: list[str], mca: str) -> float:
    command = [mca, "-mtriple=aarch64", "-mcpu=neoverse-n1", f"-iterations={ITERATIONS}"]
    report = subprocess.run(command, input="\n".join(loop), capture_output=True, text=True, check=True).stdout
    return int(re.findall(r"Total Cycles:\s+(\d+)", report)[0]) / ITERATIONS


def main() -> int:
    assembly, spills = sys.stdin.read(), 0
    print("| inner loop | multiply-adds | instructions | stack accesses | cycles | share of the FMA limit |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    for function, title in KERNELS.items():
        loop = hot_loop(body_of(assembly, function))
        fmas, spilled, cycles = count(loop, "^fmla"), count(loop, r"\[sp"), cycles_of(loop, sys.argv[1])
        print(f"| {title} | {fmas} | {len(loop)} | {spilled} | {cycles:.1f} | {fmas / FMAS_PER_CYCLE / cycles:.0%} |")
        spills += spilled
    return int(spills > 0)


if __name__ == "__main__":
    sys.exit(main())
