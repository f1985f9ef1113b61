"""Writes backend tests for what ONNX's own suites leave out, into the folder given."""

import sys

import numpy as np
from models import parse, save_case
from onnx import TensorProto

NAN = float("nan")
INF = float("inf")
TYPES = {
    TensorProto.FLOAT: np.float32,
    TensorProto.FLOAT16: np.float16,
    TensorProto.BOOL: bool,
    TensorProto.INT8: np.int8,
    TensorProto.UINT8: np.uint8,
    TensorProto.INT32: np.int32,
    TensorProto.INT64: np.int64,
}


def as_declared(ports, values):
    for port, value in zip(ports, values, strict=True):
        declared = port.type.tensor_type
        array = np.array(value, TYPES[declared.elem_type])
        yield array.reshape([axis.dim_value for axis in declared.shape.dim])


def case(name, opset, text, inputs, outputs):
    model = parse(text, opset)
    inputs = as_declared(model.graph.input, inputs)
    save_case(sys.argv[1], name, model, inputs, as_declared(model.graph.output, outputs))


def old_opsets():
    for opset, share in ((11, 0.25), (13, 0.5)):
        softmax = "g (float[1,2,2] x) => (float[1,2,2] y, float[1,2,2] z) {%s}"
        softmax %= "y = Softmax(x) z = LogSoftmax(x)"
        case(f"softmax_{opset}", opset, softmax, [[0] * 4], [[share] * 4, [np.log(share)] * 4])
    for opset, winners in ((11, [0, 0, 0, 1]), (13, [0, 1, 0, 1])):
        hardmax = "g (float[1,2,2] x) => (float[1,2,2] y) { y = Hardmax(x) }"
        case(f"hardmax_{opset}", opset, hardmax, [[1, 2, 3, 4]], [winners])
    for opset, flags, sums in (
        (6, "<broadcast=1, axis=0>", [11, 12, 23, 24]),
        (7, "", [11, 22, 13, 24]),
    ):
        add = f"g (float[2,2] x, float[2] b) => (float[2,2] y) {{ y = Add{flags}(x, b) }}"
        case(f"add_{opset}", opset, add, [[1, 2, 3, 4], [10, 20]], [sums])
    for opset, scales, ramp in ((10, "s", [0, 2, 4, 4]), (11, "r, s", [0, 1, 3, 4])):
        resize = f"""g (float[2] x) => (float[4] y) <float[1] s = {{2}}, float[2] r = {{0, 1}}> {{
            y = Resize<mode="linear">(x, {scales}) }}"""
        case(f"resize_{opset}", opset, resize, [[0, 4]], [ramp])
    for opset, hot in ((9, [0, 0, 0]), (11, [0, 0, 1])):
        one_hot = """g (int64[1] i) => (float[1,3] y) <int64[1] d = {3}, float[2] v = {0, 1}> {
            y = OneHot(i, d, v) }"""
        case(f"one_hot_{opset}", opset, one_hot, [[-1]], [hot])
    for opset, count, scales in ((18, 2, [1, 2]), (21, 4, [1, 1, 2, 2])):
        norm = f"""g (float[1,4,1] x, float[{count}] s) => (float[1,4,1] y) {{
            b = Add(s, s) y = GroupNormalization<num_groups=2>(x, s, b) }}"""
        case(f"group_norm_{opset}", opset, norm, [[9, 3, 8, 2], scales], [[3, 1, 6, 2]])


def numerical_rules():
    case(
        "variance_about_the_mean",
        17,
        "g (float[4] x, float[4] s) => (float[4] y) { y = LayerNormalization(x, s) }",
        [[40000, 40001, 40002, 40003], [1] * 4],
        [[-1.341635, -0.447212, 0.447212, 1.341635]],
    )
    case(
        "nan_in_extremes",
        17,
        """g (float[2,2] x) => (float[2] most, float[2,2] rectified, float[2,2] leaky) {
            most = ReduceMax<axes=[1], keepdims=0>(x) rectified = Relu(x) leaky = LeakyRelu(x) }""",
        [[NAN, 1, 2, NAN]],
        [[NAN, NAN], [NAN, 1, 2, NAN], [NAN, 1, 2, NAN]],
    )
    case(
        "far_from_zero",
        20,
        """g (float[4] x) => (float[4] gelu, float[4] sinh, float[4] asinh, float[1] total) {
            gelu = Gelu<approximate="tanh">(x) sinh = Sinh(x) asinh = Asinh(x)
            total = ReduceLogSumExp(x) }""",
        [[-13.24, 20.625, 89, -1e30]],
        [
            [0, 20.625, 89, 0],
            [np.sinh(-13.24), np.sinh(20.625), np.sinh(89.0), -INF],
            np.arcsinh([-13.24, 20.625, 89, -1e30]),
            [89],
        ],
    )
    case(
        "ceil_mode_overhang",
        17,
        """g (float[1,1,5] x) => (float[1,1,3] y) {
            y = AveragePool<kernel_shape=[2], strides=[2], ceil_mode=1, count_include_pad=1>(x)
        }""",
        [[1, 2, 3, 4, 5]],
        [[1.5, 3.5, 5]],
    )
    backwards = """g (int32[10] x, int64[1] start, int64[1] end) => (int32[%d] y)
        <int64[1] axis = {0}, int64[1] step = {-3}> { y = Slice(x, start, end, axis, step) }"""
    case("slice_backwards", 17, backwards % 3, [range(10), 9, 0], [[9, 6, 3]])
    case("slice_from_before_start", 17, backwards % 1, [range(1, 11), -20, -99], [[1]])


def resizing():
    text = """g (float[%d] x, float[1] s) => (float[%d] y) <float[2] r = {0, 1}> {
        y = Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor">(x, r, s) }"""
    for size, scale, kept in ((9, 1 / 3, [0, 3, 6]), (10, 0.8, [0, 1, 2, 3, 5, 6, 7, 8])):
        case(f"nearest_of_{size}", 13, text % (size, len(kept)), [range(size), scale], [kept])
    case("nearest_of_same_size", 13, text % (5, 5), [range(5), 1.1], [range(5)])
    # Too long to fold, so the kernel divides.
    case("nearest_of_many", 13, text % (30000, 10000), [range(30000), 1 / 3], [range(0, 30000, 3)])
    case(
        "resize_keeps_other_axes",
        11,
        """g (float[1,3,1,1] x, float[0] r, float[4] s) => (float[1,3,1,2] y) {
            y = Resize<coordinate_transformation_mode="tf_half_pixel_for_nn",
                       nearest_mode="round_prefer_ceil">(x, r, s) }""",
        [[0, 1, 2], [], [1, 1, 1, 2]],
        [[0, 0, 1, 1, 2, 2]],
    )
    for mode, padded in (
        ("reflect", [2, 3, 2, 1, 2, 3, 2, 1, 2, 3, 2, 1]),
        ("edge", [1] * 8 + [2, 3, 3, 3]),
        ("wrap", [3, 1, 2] * 4),
    ):
        pad = f'g (int32[3] x, int64[2] p) => (int32[12] y) {{ y = Pad<mode="{mode}">(x, p) }}'
        case(f"pad_{mode}", 19, pad, [[1, 2, 3], [7, 2]], [padded])
    fold = """g (float[1,3,2] x, int64[1] image, int64[1] block) => (float[1,1,5] y) {
        y = Col2Im<dilations=[2], pads=[1,1], strides=[2]>(x, image, block) }"""
    case("col2im_dilated", 18, fold, [[1, 2, 4, 8, 16, 32], 5, 3], [[0, 6, 0, 24, 0]])
    # The regions take 2 samples, 1, and 8 of which 5 are near enough to the image.
    for mode, pooled in (("avg", [3.5, 2.5, 14 / 8]), ("max", [4, 1.5, 4])):
        align = f"""g (float[1,1,1,4] x, float[3,4] r, int64[3] i) => (float[3,1,1,1] y) {{
            y = RoiAlign<mode="{mode}">(x, r, i) }}"""
        regions = [[2, 0, 4, 1], [1.75, 0, 2.25, 1], [0, 0, 8, 1]]
        case(f"roi_{mode}", 16, align, [[1, 2, 3, 4], regions, [0] * 3], [pooled])


def half_precision():
    """Each overflows or loses its last term if a step is rounded to f16."""
    pair = "g (float16[1,64] a, float16[64,1] b, float16[1] c) => (float16[1,1] y) { y = %s }"
    for name, node, c, y in (
        ("alpha", "Gemm<alpha=0.01>(a, b)", 0, 1024),
        ("bias", "Gemm(a, b, c)", -60000, 42400),
        ("einsum", 'Einsum<equation="ij,jk,k->ik">(a, b, c)', 0.25, 25600),
    ):
        case(f"half_{name}", 17, pair % node, [[40] * 64, [40] * 64, c], [y])
    three = "g (float16[1] a, float16[1] b) => (float16[1] y) { y = Sum(a, a, b) }"
    case("half_sum", 17, three, [60000, -60000], [60000])
    case(
        "half_scatter",
        17,
        """g (float16[1] x, int64[2] i, float16[2] u) => (float16[1] y) {
            y = ScatterElements<reduction="add">(x, i, u) }""",
        [60000, [0, 0], [60000, -60000]],
        [60000],
    )
    case(
        "half_training_norm",
        15,
        """g (float16[2,1] x, float16[1] s) => (float16[2,1] y) {
            y, mean, variance = BatchNormalization<training_mode=1>(x, s, s, s, s) }""",
        [[-1000, 1000], 2],
        [[0, 4]],
    )


def as_onnx_runtime_has_it():
    steps = "g (float a, float b, float c) => (float[4] y) { y = Range(a, b, c) }"
    case("range_in_doubles", 17, steps, [0, 0.3, 0.1], [[0, 0.1, 0.2, 0.3]])
    pool = """g (float[1,1,4] x) => (float[1,1,2] y) {
        y = MaxPool<kernel_shape=[3], strides=[2], auto_pad="VALID", ceil_mode=1>(x) }"""
    case("valid_pool_rounds_up", 17, pool, [[1, 2, 3, 4]], [[3, 4]])
    backwards = """g (float[3] x, int64[2] s) => (float[3] y, float[2] z)
        <int64[1] back = {-1}, int64[1] open = {%d}> {
        y = Slice(x, back, open, back, back)
        computed = ReduceSum(s)
        z = Slice(x, computed, open, back, back) }"""
    for bits in (31, 63):
        given, sliced = [[1, 2, 3], [0, 1]], [[3, 2, 1], [2, 1]]
        case(f"slice_back_to_{bits}_bits", 17, backwards % (2**bits - 1), given, sliced)
    for op, gates, last in (("GRU", 3, 2), ("LSTM", 4, 0)):
        layer = f"""g (float[1,2,1] x, float[1,{gates},1] w, float[1,{2 * gates}] b, int32[2] n,
            float[1,2,1] h) => (float[1,2,1] y) {{ all, y = {op}(x, w, w, b, n, h) }}"""
        given = [[1, 1], [0] * gates, [0] * 2 * gates, [0, 1], [4, 4]]
        case(f"empty_{op}", 17, layer, given, [[0, last]])
    loop = """g (float[2,2] x, int64 n) => (float[%s] y) <bool yes = {1}> {
        y = Loop(n, yes) <body = b (int64%s i, bool go) => (bool go, float[%s] row) {
            row = Gather(x, i) }> }"""
    case("loop_counter", 17, loop % ("2,1,2", "[1]", "1,2"), [range(4), 2], [range(4)])
    case("loop_of_none", 17, loop % ("0,2", "", "2"), [range(4), 0], [[]])
    case("loop_of_none_undeclared", 17, loop % ("0,2", "", "?"), [range(4), 0], [[]])
    case(
        "initializer_as_subgraph_input",
        17,
        """g (float[2] x, bool c) => (float[2] y) {
            y = If(c) <then_branch = t (float[2] k = {10, 20}) => (float[2] s) { s = Add(x, k) },
                       else_branch = e () => (float[2] r) { r = Identity(x) }> }""",
        [[1, 2], True],
        [[11, 22]],
    )
    case(
        "out_of_order_and_unreached",
        17,
        """g (float[2] x) => (float[2] y) <bool no = {0}> {
            y = If(no) <then_branch = t () => (float[2] s) { s = Multinomial(coin) },
                        else_branch = e () => (float[2] r) { r = Relu(m) m = Neg(late) }>
            coin = Bernoulli(x) dead = Unique(x) late = Cast<to=1>(x) }""",
        [[-1, 2]],
        [[1, 0]],
    )
    case(
        "negative_bins_have_phase_pi",
        17,
        """g (float[1,6,1] x) => (bool[2] y) <int64 six = {6}, int64[2] at = {1, 7}, float no = {0},
            int64[1] flat = {-1}, float[6] w = {1, 1, 1, 1, 1, 1}> {
            s = STFT(x, six, w) all = Reshape(s, flat) parts = Gather(all, at)
            y = Greater(parts, no) }""",
        [[-1, 0, 0, 0, 0, 0]],
        [[True, True]],
    )
    joined = "g (float[0] e, float[2,0] f, float[1,3] x) => (float[2,3] y) {%s}"
    joined %= "y = Concat<axis=-2>(e, x, f, x)"
    case("concat_with_empty_parts", 17, joined, [[], [], [1, 2, 3]], [[1, 2, 3] * 2])
    case(
        "highest_opset",
        0,
        """<ir_version: 8, opset_import: ["" : 11, "ai.onnx" : 13]>
        g (float[1,2,2] x) => (float[1,2,2] y) { y = Softmax(x) }""",
        [[0] * 4],
        [[0.5] * 4],
    )


def structure():
    case(
        "functions",
        17,
        """g (float[2] x) => (float[2] y, float[2] z) {
            y = local.Twice<slope=0.5>(x) z = local.Once(x) }
        <domain: "local", opset_import: ["" : 17, "local" : 1]>
        Twice <slope> (a) => (b) { t = local.Once<k: float = @slope>(a)
                                   b = local.Once<k: float = @slope>(t) }
        <domain: "local", opset_import: ["" : 17]>
        Once <k> (a) => (t) { t = LeakyRelu<alpha: float = @k>(a) }""",
        [[-8, 8]],
        [[-2, 8], [-0.08, 8]],
    )
    case(
        "function_with_own_opset",
        13,
        """g (float[1,2,2] x) => (float[1,2,2] y) { y = local.Old(x) }
        <domain: "local", opset_import: ["" : 11]> Old (a) => (b) { b = Softmax(a) }""",
        [[0] * 4],
        [[0.25] * 4],
    )
    branch = """g (float[%d] x) => (float[%d] y) <int64 two = {2}> {
        size = Size(x) pair = Equal(size, two)
        y = If(pair) <then_branch = a () => (float[2] n) { n = Neg(x) },
                      else_branch = b () => (float[3] d) { d = Add(x, x) }> }"""
    case("if_on_shape_then", 17, branch % (2, 2), [[1, 2]], [[-1, -2]])
    case("if_on_shape_else", 17, branch % (3, 3), [[1, 2, 3]], [[2, 4, 6]])
    case(
        "reverse_rnn_with_lengths",
        17,
        """g (float[3,2,1] x, int32[2] lengths) => (float[3,1,2,1] y, float[1,2,1] last)
        <float[1,1,1] w = {1}, float[1,1,1] r = {10}, float[1,2] b = {0, 0}> {
            y, last = RNN<hidden_size=1, direction="reverse", activations=["Relu"]>(
                x, w, r, b, lengths) }""",
        [[1, 4, 2, 5, 3, 6], [3, 2]],
        [[321, 54, 32, 5, 3, 0], [321, 54]],
    )


def newer_than_debian():
    narrow = parse(
        """g (float[3] x, int8 zero) => (int8[3] q, int8[3] c) <float one = {1}> {
            q = QuantizeLinear(x, one, zero) c = CastLike(x, zero) }""",
        21,
    )
    narrow.graph.input[1].type.tensor_type.elem_type = 22  # int4
    given = [np.float32([-20, 3, 7]), np.array(1, np.int8)]
    save_case(sys.argv[1], "int4", narrow, given, [np.int8([-8, 4, 7]), np.int8([0, 3, 7])])
    case(
        "grouped_causal_attention",
        23,
        """g (float[1,2,2,1] q, float[1,1,2,1] k, float[1,1,2,1] v) => (float[1,2,2,1] y) {
            y = Attention<is_causal=1>(q, k, v) }""",
        [[5, 0, 5, np.log(3)], [0, 1], [4, 8]],
        [[4, 6, 4, 7]],
    )
    for interleaved, turned in ((0, [-3, 2, 1, 4]), (1, [-2, 1, 3, 4])):
        rotary = f"""g (float[1,1,1,4] x, float[2,2] c, float[2,2] s, int64[1,1] p)
            => (float[1,1,1,4] y) {{
            y = RotaryEmbedding<interleaved={interleaved}>(x, c, s, p) }}"""
        tables = [[1, 1, 0, 1], [0, 0, 1, 0]]
        case(f"rotary_{interleaved}", 23, rotary, [[1, 2, 3, 4], *tables, 1], [turned])
    case(
        "scatter_mean_rounds_down",
        29,
        """g (int32[3] x, int64[3] i, int32[3] u) => (int32[3] y) {
            y = ScatterElements<reduction="mean">(x, i, u) }""",
        [[1, -1, 7], [0, 0, 1], [2, 5, -2]],
        [[2, -2, 7]],
    )
    case(
        "gemm_on_a_batch",
        29,
        "g (float[2,2,1] a, float[2,1] b) => (float[2,1,1] y) { y = Gemm<transA=1>(a, b) }",
        [[1, 2, 3, 4], [10, 1]],
        [[12, 34]],
    )
    case(
        "resize_aligns_whole_lengths",
        19,
        """g (float[4] x) => (float[2] y) <float[1] s = {0.6}, float[2] r = {0, 1}> {
            y = Resize<mode="linear", coordinate_transformation_mode="align_corners">(x, r, s) }""",
        [[1, 2, 3, 4]],
        [[1, 4]],
    )
    case(
        "blocked_dequantise",
        21,
        """g (int8[1,3] x, float[1,2] s) => (float[1,3] y) {
            y = DequantizeLinear<block_size=2>(x, s) }""",
        [[1, -2, 3], [0.5, 10]],
        [[0.5, -1, 30]],
    )
    case(
        "dynamic_quantise_zeros",
        17,
        """g (float[2] x) => (uint8[2] y, float[1,1] s) {
            y, scale, zero = DynamicQuantizeLinear(x) s = Flatten<axis=0>(scale) }""",
        [[0, 0]],
        [[0, 0], [1]],
    )


def long_transforms():
    """With radices that are equal, unequal and prime, and with a length that has none."""
    rng = np.random.default_rng(0)
    for name, flags, points, parts, length, transform in (
        ("complex", "", 8192, 2, 8192, np.fft.fft),
        ("padded", "", 300, 1, 2 * 3 * 67, np.fft.fft),
        ("one_sided", "<onesided=1>", 450, 1, 400, np.fft.rfft),
        ("prime", "<inverse=1>", 263, 2, 263, np.fft.ifft),
        ("prime_real", "<onesided=1>", 514, 1, 514, np.fft.rfft),
        ("to_real", "<inverse=1, onesided=1>", 151, 2, 300, np.fft.irfft),
    ):
        x = rng.uniform(-1, 1, (2, points, 3, parts)).astype(np.float32) / points
        y = transform(x.astype(np.float64) @ np.array([1, 1j][:parts]), length, axis=1)
        y = np.stack([y.real, y.imag] if np.iscomplexobj(y) else [y], axis=-1)
        text = f"""g (float{list(x.shape)} x) => (float{list(y.shape)} y)
            <int64 n = {{{length}}}> {{ y = DFT{flags}(x, n) }}"""
        case(f"dft_{name}", 17, text, [x], [y])


old_opsets()
long_transforms()
numerical_rules()
resizing()
half_precision()
as_onnx_runtime_has_it()
structure()
newer_than_debian()
