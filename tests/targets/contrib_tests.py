"""Holds the kernels of com.microsoft operators without a standard twin against ONNX Runtime's."""

import itertools
import unittest

import numpy as np
import onnx
import onnxruntime
from small_models import RANDOM, InFolder, normal


class Contrib(InFolder):
    def compare(self, op, inputs, outputs=1, constants=(), **attributes):
        """`inputs` are arrays, tensors or None. Those at `constants` are initializers."""
        names = ["" if value is None else f"i{index}" for index, value in enumerate(inputs)]
        feed = {name: inputs[i] for i, name in enumerate(names) if name and i not in constants}
        results = [f"o{index}" for index in range(outputs)]
        graph = onnx.helper.make_graph(
            [onnx.helper.make_node(op, names, results, domain="com.microsoft", **attributes)],
            "g",
            [
                onnx.helper.make_tensor_value_info(name, onnx.helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
                for name, x in feed.items()
            ],
            [onnx.helper.make_empty_tensor_value_info(name) for name in results],
            [onnx.numpy_helper.from_array(inputs[i], names[i]) for i in constants if names[i]],
        )
        imports = [onnx.helper.make_opsetid("", 21), onnx.helper.make_opsetid("com.microsoft", 1)]
        onnx.save(onnx.helper.make_model(graph, ir_version=10, opset_imports=imports), "m.onnx")
        np.savez("s.npz", **feed)
        expected = onnxruntime.InferenceSession("m.onnx").run(None, feed)
        for backend in ("reference", "cpu"):
            self.expect(0, f"run m.onnx --input s.npz --output-dir out --backend {backend}")
            for index, want in enumerate(expected):
                np.testing.assert_allclose(np.load(f"out/output_{index}.npy"), want, 1e-4, 1e-4, strict=True)

    def test_group_query_attention(self):
        shapes = ((0, [5, 5]), (6, [7, 4]), (6, [9]))
        options = (
            {},
            {"do_rotary": 1},
            {"do_rotary": 1, "rotary_interleaved": 1},
            {"local_window_size": 3, "softcap": 2.0},
        )
        for (past, ends), attributes, is_packed in itertools.product(shapes, options, (False, True)):
            with self.subTest((past, attributes, is_packed)):
                batch, tokens = len(ends), max(ends) - past
                parts = [normal(batch, tokens, 32 * heads) for heads in (4, 2, 2)]
                inputs = [np.concatenate(parts, 2), None, None] if is_packed else parts
                inputs += [normal(batch, 2, past, 32), normal(batch, 2, past, 32)]
                inputs += [np.int32(ends) - 1, np.array(max(ends), np.int32)]
                inputs += [normal(16, 8), normal(16, 8)] if "do_rotary" in attributes else []
                self.compare("GroupQueryAttention", inputs, 3, [6], num_heads=4, kv_num_heads=2, **attributes)

    def test_gather_block_quantized(self):
        kinds = ((onnx.TensorProto.INT4, 4, -8, 8), (onnx.TensorProto.UINT4, 4, 0, 16))
        kinds += ((onnx.TensorProto.UINT8, 4, 0, 256), (onnx.TensorProto.UINT8, 8, 0, 256))
        for (kind, bits, low, high), has_zeros in itertools.product(kinds, (False, True)):
            with self.subTest((kind, bits, has_zeros)):
                per_byte = 8 // bits if high == 256 else 1
                data, zeros = (
                    RANDOM.integers(low, high, (9, -(-width // per_byte))).astype(
                        onnx.helper.tensor_dtype_to_np_dtype(kind)
                    )
                    for width in (48, 3)
                )
                inputs = [data, np.int64([[0, 8], [-1, 3]]), normal(9, 3), zeros if has_zeros else None]
                self.compare("GatherBlockQuantized", inputs, 1, [0, 2, 3], bits=bits, block_size=16)

    def test_attention_and_embedding_of_an_optimized_bert(self):
        mask = np.int32([[1, 1, 1, 0, 0], [1, 1, 1, 1, 1]])
        self.compare("Attention", [normal(2, 5, 8), normal(8, 24), normal(24), mask], 1, [1, 2], num_heads=2)
        weights = RANDOM.integers(-60, 60, (8, 24), np.int8)
        inputs = [
            RANDOM.integers(0, 255, (2, 5, 8), np.uint8),
            weights,
            normal(24),
            np.array(0.01, "f"),
            np.array(0.02, "f"),
        ]
        self.compare("QAttention", [*inputs, mask, np.array(120, np.uint8)], 1, [1, 2, 4], num_heads=2)
        tables = [normal(9, 8), normal(7, 8), normal(2, 8), normal(8), normal(8)]
        self.compare("EmbedLayerNormalization", [3 * mask, mask, *tables, mask], 2, range(2, 7))


if __name__ == "__main__":
    unittest.main()
