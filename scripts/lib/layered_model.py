"""Large graphs for the report's tests and benchmark."""

import random


def layered_model(nodes: int, scoped: bool) -> str:
    """A model in ONNX's text syntax: layers of 50 nodes, each wired differently, which all read one mask."""
    choose = random.Random(0).choice
    lines, state = [], "x"
    for layer in range(nodes // 50):
        recent = [state]
        for index in range(50):
            op = "Mul" if index == 25 else "Add" if index == 49 else choose(["Add", "Mul", "Tanh", "Erf", "Identity"])
            other = "mask" if index == 25 else state if index == 49 else choose(recent[-6:])
            inputs = f"{recent[-1]}, {other}" if op in ("Add", "Mul") else recent[-1]
            scope = f"/layer.{layer}/{'attention' if index < 30 else 'mlp'}/" if scoped else f"layer{layer}_"
            recent.append(f"t{layer}_{index}")
            lines.append(f'["{scope}{op}_{index}"] {recent[-1]} = {op}({inputs})')
        state = recent[-1]
    signature = f"g (float[N,8] x, float[N,8] mask) => (float[N,8] {state})"
    return '<ir_version: 8, opset_import: ["" : 18]>\n' + signature + " {\n" + "\n".join(lines) + "\n}\n"
