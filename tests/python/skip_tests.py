"""Holds the tables that translate the other tools' names against the passes."""

import unittest

from onnxfold import _simplify, _slim, optimize
from support import ops, parse, sample_model

TABLES = {**_simplify._OPTIMIZERS, **_slim._OPTIMIZATIONS, **_slim._PATTERNS}
HEADER = """(float[1,1,4,4] x, float[4,4] q, bool[4,4] c) => (float[] y) <
  float[1,1,1,1] w = {2}, float[1] s = {2}, float[1,1,1] b = {3}, float one = {1}, float[4] v = {1,2,3,4},
  float[4,4] m = {1,2,3,4,5,6,7,8,1,2,3,4,5,6,7,9}, int64[8] p0 = {0,0,0,0,0,0,0,0}, int64[8] p1 = {0,0,1,1,0,0,1,1},
  int64[1] i0 = {0}, int64[1] i1 = {1}, int64[1] i2 = {2}, int64[1] i3 = {3}, int64[2] s44 = {4,4},
  int64[2] s28 = {2,8}, bool yes = {1}>"""
# The names that must each keep a graph as it is.
CASES = {
    "eliminate_common_subexpression subexpression_elimination": "a=Sin(q) t=Sin(q) y=Pow(a,t)",
    "eliminate_consecutive_idempotent_ops": "a=Relu(q) y=Relu(a)",
    "eliminate_deadend": "a=Sin(q) y=Relu(q)",
    "eliminate_identity dead_node_elimination": "a=Sin(q) t=Identity(a) y=Cos(t)",
    "eliminate_if_with_const_cond": (
        "y=If(yes)<then_branch=t()=>(float[4,4] o){o=Sin(q)}, else_branch=e()=>(float[4,4] u){u=Cos(q)}>"
    ),
    "eliminate_nop_cast dead_node_elimination": "a=Sin(q) t=Cast<to=1>(a) y=Cos(t)",
    "eliminate_nop_concat dead_node_elimination": "a=Sin(q) t=Concat<axis=0>(a) y=Cos(t)",
    "eliminate_nop_dropout": "a=Sin(q) t=Dropout(a) y=Cos(t)",
    "eliminate_nop_expand dead_node_elimination": "a=Sin(q) t=Expand(a,s44) y=Cos(t)",
    "eliminate_nop_flatten": "a=Sin(q) t=Flatten(a) y=Cos(t)",
    "eliminate_nop_pad": "a=Pad(x,p0) y=Sin(a)",
    "eliminate_nop_reshape dead_node_elimination": "a=Sin(q) t=Reshape(a,s44) y=Cos(t)",
    "eliminate_nop_split": "a=Sin(q) t=Split<num_outputs=1>(a) y=Cos(t)",
    "eliminate_nop_transpose": "a=Sin(q) t=Transpose<perm=[0,1]>(a) y=Cos(t)",
    "eliminate_nop_with_unit dead_node_elimination": "a=Sin(q) t=Mul(a,one) y=Cos(t)",
    "eliminate_shape_op eliminate_shape_gather constant_folding": "a=Shape(q) t=Gather(a,i0) y=Pow(q,t)",
    "fuse_add_bias_into_conv FusionConvAdd": "a=Conv(x,w) y=Add(a,b)",
    "FusionConvMul": "a=Conv(x,w) y=Mul(a,b)",
    "FusionConvTransposeAdd": "a=ConvTranspose(x,w) y=Add(a,b)",
    "fuse_bn_into_conv FusionConvBN": "a=Conv(x,w) y=BatchNormalization(a,s,s,s,s)",
    "fuse_consecutive_concats EliminationConcat": "a=Concat<axis=0>(q,m) y=Concat<axis=0>(a,q)",
    "fuse_consecutive_reduce_unsqueeze FusionReduce": "a=ReduceSum<keepdims=0>(q,i1) y=Unsqueeze(a,i1)",
    "fuse_consecutive_slices EliminationSlice": "a=Slice(q,i0,i3,i0) y=Slice(a,i0,i2,i1)",
    "fuse_consecutive_squeezes": "a=Squeeze(x,i0) y=Squeeze(a,i0)",
    "fuse_consecutive_squeeze_unsqueeze": "a=Squeeze(x,i0) t=Unsqueeze(a,i0) y=Sin(t)",
    "fuse_consecutive_unsqueezes EliminationUnsqueeze": "a=Unsqueeze(x,i0) y=Unsqueeze(a,i0)",
    "fuse_consecutive_transposes EliminationTranspose": "a=Transpose(q) t=Transpose(a) y=Sin(t)",
    "EliminationReshape": "a=Reshape(x,s28) y=Reshape(a,s44)",
    "fuse_matmul_add_bias_into_gemm FusionGemm": "a=MatMul(q,m) y=Add(a,v)",
    "FusionGemmAdd": "a=Gemm(q,m,v) y=Add(a,v)",
    "FusionGemmMul": "a=Gemm(q,m,v) y=Mul(a,v)",
    "fuse_pad_into_conv FusionPadConv": "a=Pad(x,p1) y=Conv(a,w)",
    "fuse_pad_into_pool": "a=Pad(x,p1) y=AveragePool<kernel_shape=[3,3]>(a)",
    "fuse_transpose_into_gemm": "a=Transpose(q) y=Gemm(a,m,v)",
    "rewrite_where": "a=Not(c) y=Where(a,q,m)",
}


class Skipping(unittest.TestCase):
    def test_no_other_pass_makes_the_rewrite(self):
        options = {"target": "conservative", "no_verify": True}
        for names, body in CASES.items():
            model = parse(f"{HEADER} {{ {body} }}")
            with self.subTest(body):
                self.assertNotEqual(ops(optimize(model, **options).model), ops(model))
                for skip in {tuple(TABLES[name]) for name in names.split()}:
                    self.assertEqual(ops(optimize(model, skip=skip, **options).model), ops(model), skip)

    def test_the_tables_name_real_passes(self):
        passes = {name for row in TABLES.values() for name in row}
        self.assertEqual(optimize(sample_model(), skip=sorted(passes)).after.ops["Pad"], 2)
