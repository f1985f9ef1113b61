"""Writes a backend test for each of ONNX Runtime's own operators, with an answer from NumPy."""

import math
import sys

import numpy as np
import onnx
from models import save_case
from onnx import helper, numpy_helper

rng = np.random.default_rng(0)
F, I32, U8, I8 = np.float32, np.int32, np.uint8, np.int8


def real(*shape):
    return rng.uniform(-1, 1, shape).astype(F)


def codes(*shape, dtype=U8):
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max + 1, shape).astype(dtype)


def case(name, inputs, outputs, domain="com.microsoft", **attributes):
    """The name is OPERATOR or OPERATOR_VARIANT. The first input is given, and the rest are weights.

    None is an input or an output that is left out.
    """
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    results = ["" if y is None else f"y{i}" for i, y in enumerate(outputs)]
    node = helper.make_node(name.split("_")[0], names, results, domain=domain, **attributes)
    tensors = []
    for x, label in zip(inputs, names, strict=True):
        if label:
            tensors.append(x if isinstance(x, onnx.TensorProto) else numpy_helper.from_array(x))
            tensors[-1].name = label
    given = 1 if name.startswith("Gather") else 0
    first = tensors.pop(given)
    ports = [helper.make_tensor_value_info(first.name, first.data_type, list(first.dims))]
    ends = [onnx.ValueInfoProto(name=label) for label in results if label]
    graph = helper.make_graph([node], name, ports, ends, tensors)
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    wanted = [y.astype(F) if y.dtype.kind == "f" else y for y in outputs if y is not None]
    model = helper.make_model(graph, opset_imports=opsets)
    folder = save_case(sys.argv[1], name, model, [inputs[given]], wanted)
    (folder / "data.json").write_text('{"atol": 1e-5, "rtol": 1e-4}')


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def rms_norm(x, epsilon=0):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + epsilon)


def layer_norm(x):
    return rms_norm(x - x.mean(-1, keepdims=True))


def fused():
    x, bias, w = real(2, 3, 4), real(4), real(5, 4)
    for name, given, s in (("Gelu", [x], x), ("BiasGelu", [x, bias], x + bias)):
        case(name, given, [s * (1 + np.vectorize(math.erf)(s / 2**0.5)) / 2])
    s = x + bias
    case("FastGelu", [x, bias], [s * (1 + np.tanh(0.797885 * s + 0.035677 * s**3)) / 2])
    case("QuickGelu", [x], [x * sigmoid(1.702 * x)])
    case("TransposeMatMul", [x, w], [x @ w.T / 4], transB=1, alpha=0.25)
    y = real(3, 4, 2)
    case("FusedMatMul", [x, y], [x.transpose(1, 0, 2) @ y], transBatchA=1)
    s = x[0] @ w.T
    leaky = {"activation": "LeakyRelu", "activation_alpha": 0.5}
    case("FusedGemm", [x[0], w], [np.maximum(s, s / 2)], transB=1, **leaky)
    w, z = real(4, 3, 1), real(2, 4, 4)
    y = np.clip(w[..., 0] @ x + bias[:, None] + z, 0, 0.5)
    case("FusedConv", [x, w, bias, z], [y], activation="Clip", activation_params=[0.0, 0.5])


def norms():
    x, skip, (scale, shift, bias) = real(2, 3, 4), real(3, 4), real(3, 4)
    s = x + skip + bias
    y = layer_norm(s) * scale + shift
    case("SkipLayerNormalization", [x, skip, scale, shift, bias], [y, None, None, s])
    y = rms_norm(s, 0.5) * scale
    case("SkipSimplifiedLayerNormalization", [x, skip, scale, bias], [y], epsilon=0.5)
    case("SimplifiedLayerNormalization", [x, scale], [rms_norm(x, 1e-5) * scale], domain="")
    ids, segments, mask = I32([[4, 0, 2]]), I32([[0, 1, 1]]), I32([[1, 1, 0]])
    tables = [codes(*shape) for shape in ((5, 4), (6, 4), (2, 4), (4,), (4,))]
    words, places, kinds, scale, shift = reals = [(t - F(128)) / 64 for t in tables]
    s = words[ids] + places[:3] + kinds[segments]
    outputs = [layer_norm(s) * scale + shift, I32([2])]
    case("EmbedLayerNormalization", [ids, segments, *reals, mask], [*outputs, s])
    parameters = [F(1 / 64)] * 5 + [U8(128)] * 5
    case("QEmbedLayerNormalization", [ids, segments, *tables, mask, *parameters], outputs)


def heads(x, count=2):
    return x.reshape(*x.shape[:2], count, -1).transpose(0, 2, 1, 3)


def attend(q, k, v, visible, bias=0, cap=None, sinks=-np.inf):
    k, v = (np.repeat(x, q.shape[1] // k.shape[1], 1) for x in (k, v))
    scores = q @ k.transpose(0, 1, 3, 2) / q.shape[-1] ** 0.5
    powers = np.exp((cap * np.tanh(scores / cap) if cap else scores) + bias) * visible
    y = powers / (powers.sum(-1, keepdims=True) + np.exp(sinks)) @ v
    return y.transpose(0, 2, 1, 3).reshape(len(q), q.shape[2], -1)


def encoders():
    x, w, bias, past = codes(2, 3, 5), codes(5, 12, dtype=I8), real(12), real(2, 2, 2, 1, 2)
    x_real, w_real = (x - F(100)) / 128, w / F(128)
    q, k, v = np.split(x_real @ w_real + bias, 3, -1)
    present = np.concatenate([past, np.stack([heads(k), heads(v)])], 3)
    ends = I32([4, 2])
    mask = np.arange(4) < ends[:, None]
    outputs = [attend(heads(q), *present, mask[:, None, None] * np.tri(3, 4, 1)), present]
    causal = {"num_heads": 2, "unidirectional": 1}
    case("Attention", [x_real, w_real, bias, ends, past], outputs, **causal)
    given = [x, w, bias, F(1 / 128), F(1 / 128), mask.astype(I32), U8(100), None, past]
    case("QAttention", given, outputs, **causal)
    scores = real(1, 2, 3, 4)
    y = attend(heads(q), *present, mask[:, None, None], scores)
    parts = np.split(x_real @ w_real, 3, -1)
    given = [*parts, bias, mask.astype(I32), scores, *past]
    case("MultiHeadAttention", given, [y, *present], num_heads=2)
    packed = np.stack([part.reshape(2, 3, 2, 2) for part in (q, k, v)], 3)
    case("MultiHeadAttention_packed", [packed], [attend(*map(heads, (q, k, v)), 1)], num_heads=2)


def decoders():
    angles = 3 * real(9, 2)
    tables = [np.cos(angles), np.sin(angles)]

    def turned(x, positions):
        z = (x[..., :2] + 1j * x[..., 2:]) * np.exp(1j * angles[positions])[:, None]
        return np.concatenate([z.real, z.imag], -1)

    x = real(1, 2, 3, 4)
    case("RotaryEmbedding", [x, np.int64([5]), *tables], [turned(x, np.array([[5, 6, 7]]))])
    sinks, norm = real(4), real(4)
    for name, tokens, totals, more, attributes in (
        ("prompt", 3, [3], [], {}),
        ("step", 1, [5, 2], [], {}),
        ("window", 2, [5], [], {"local_window_size": 2}),
        ("sinks", 2, [4], [None, None, sinks], {"softcap": 0.5}),
        ("norms", 1, [4], [None] * 5 + [norm, norm], {}),
    ):
        totals = I32(totals)
        x, past = real(len(totals), tokens, 32), real(2, len(totals), 2, 6, 4)
        positions = totals[:, None] - tokens + np.arange(tokens)
        q, k, v = np.split(heads(x, 8), [4, 6], 1)
        q, k = (
            turned(rms_norm(p, 1e-6) * norm if name == "norms" else p, positions) for p in (q, k)
        )
        present = past.copy()
        for item, places in enumerate(positions):
            present[:, item, :, places[0] :] = 0
            present[:, item, :, places[0] : places[-1] + 1] = k[item], v[item]
        behind = positions[:, None, :, None] - np.arange(6)
        visible = (behind >= 0) & (behind < attributes.get("local_window_size", 9))
        extras = {"cap": 0.5, "sinks": sinks[:, None, None]} if name == "sinks" else {}
        given = [x, None, None, *past, totals - 1, totals.max(), *tables, *more]
        outputs = [attend(q, *present, visible, **extras), *present]
        attributes |= {"num_heads": 4, "kv_num_heads": 2, "do_rotary": 1}
        case(f"GroupQueryAttention_{name}", given, outputs, **attributes)


def pack(fields, bits):
    fields = np.pad(fields, [(0, 0), (0, -fields.shape[1] % (8 // bits))])
    return (fields.reshape(len(fields), -1, 8 // bits) << np.arange(0, 8, bits)).sum(-1).astype(U8)


def blocks():
    x, scales, bias, usual = real(2, 40), real(5, 3) / 16, real(5), np.arange(40, dtype=I32) // 16
    steps = np.array([abs(x[:, usual == i]).max(1) / 127 for i in usual]).T
    for name, bits, zeros, groups, level in (
        ("2", 2, "packed", None, 0),
        ("4", 4, "none", None, 0),
        ("8", 8, "packed", None, 0),
        ("floats", 4, "float", None, 0),
        ("permuted", 4, "packed", rng.permutation(usual), 0),
        ("uneven", 4, "packed", usual[::-1] // 2, 0),
        ("int8", 4, "packed", None, 4),
    ):
        w, z = rng.integers(0, 2**bits, (5, 48)), rng.integers(0, 2**bits, (5, 3))
        z = {"none": z * 0 + 8, "float": z + F(0.25)}.get(zeros, z)
        stored = pack(z, bits) if zeros == "packed" else None if zeros == "none" else z.astype(F)
        each = usual if groups is None else groups
        weights = (w[:, :40] - z[:, each]) * scales[:, each]
        y = (np.round(x / steps) * steps if level else x) @ weights.T + bias
        given = [x, pack(w, bits).reshape(5, 3, -1), scales, stored, groups, bias]
        sizes = {"K": 40, "N": 5, "block_size": 16, "bits": bits}
        case(f"MatMulNBits_{name}", given, [y], accuracy_level=level, **sizes)
    w, rows = rng.integers(0, 16, (5, 48)), np.int64([[4, -5, 7]])
    y = ((w - 8) * np.repeat(scales, 16, 1))[[[4, 0, 0]]] * (rows < 5)[..., None]
    case("GatherBlockQuantized", [pack(w, 4), rows, scales], [y], block_size=16)
    signed = onnx.TensorProto(data_type=22, dims=w.shape, raw_data=pack(w ^ 8, 4).tobytes())
    case("GatherBlockQuantized_int4", [signed, rows, scales], [y], block_size=16)


def bytes_in_and_out():
    # With these scales, no result lies near a tie.
    into, out_of = [F(1 / 32), U8(120)], [F(0.0731), U8(90)]

    def rounded(y, scale=out_of[0]):
        return np.clip(np.round(y / scale) + 90, 0, 255).astype(U8)

    a, b = codes(1, 2, 2, 4), codes(4)
    x, y = (a - F(120)) / 32, (b - F(120)) / 32
    case("DequantizeLinear", [a, *into], [x])
    case("QuantizeLinear", [x, *out_of], [rounded(x)])
    for name, result in (("Add", x + y), ("Mul", x * y)):
        case(f"QLinear{name}", [a, *into, b, *into, *out_of], [rounded(result)])
    chosen = x > 0
    case("QLinearWhere", [chosen, a, *into, b, *into, *out_of], [rounded(np.where(chosen, x, y))])
    parts = [*out_of, b, *into, b, *out_of]
    case("QLinearConcat", parts, [np.concatenate([rounded(y), b])], axis=0)
    pairs = x.reshape(1, 2, 2, 2, 2).mean(-1)
    for name, result, attributes in (
        ("Sigmoid", sigmoid(x), {}),
        ("LeakyRelu", np.maximum(x, x / 4), {"alpha": 0.25}),
        ("Softmax", softmax(x), {"opset": 13}),
        ("AveragePool", pairs, {"kernel_shape": [1, 2], "strides": [1, 2]}),
        ("GlobalAveragePool", x.mean((1, 2), keepdims=True), {"channels_last": 1}),
        ("ReduceMean", x.mean(1), {"axes": [1], "keepdims": 0}),
    ):
        case(f"QLinear{name}", [a, *into, *out_of], [rounded(result)], **attributes)
    case("NhwcMaxPool", [a], [a.max(1, keepdims=True)], kernel_shape=[2, 1])

    w, scales, zeros, sums = (
        codes(4, 3, dtype=I8),
        F([1, 2, 3]) / 256,
        I8([0, 5, -5]),
        I32([9, 0, -99]),
    )
    weights, bias = (w - F(1) * zeros) * scales, real(3)
    y = x @ weights + sums * scales / 32
    given = [a, *into, w.T.reshape(3, 4, 1, 1), scales, zeros, *out_of, sums]
    case("QLinearConv", given, [rounded(y)], channels_last=1)
    given = [a[0, 0], *into, w.T, scales, zeros, sums]
    case("QGemm", [*given, *out_of], [rounded(y[0, 0] / 2)], transB=1, alpha=0.5)
    case("QGemm_float", given, [y[0, 0]], transB=1)
    given = [a, w, into[0], scales, into[1], zeros, bias]
    case("MatMulIntegerToFloat", given, [x @ weights + bias])


def in_256_steps(x):
    low, high = min(x.min(), 0), max(x.max(), 0)
    step = (high - low) / 255 or 1
    zero = np.round(-low / step)
    return (np.clip(np.round(x / step) + zero, 0, 255) - zero) * step


def dynamic():
    x, w, r = real(2, 2, 3), codes(3, 8, dtype=I8), codes(2, 8, dtype=I8)
    scale, bias = F([1 / 128]), real(8)
    projected = in_256_steps(x) @ (w * scale)
    case("DynamicQuantizeMatMul", [x, w, scale, None, bias], [projected + bias])
    hidden = memory = np.zeros((2, 2))
    for sums in projected:
        admit, show, keep, new = np.split(sums + in_256_steps(hidden) @ (r * scale), 4, 1)
        memory = sigmoid(keep) * memory + sigmoid(admit) * np.tanh(new)
        hidden = sigmoid(show) * np.tanh(memory)
    given = [x, w[None], r[None], *[None] * 5, *[scale, I8([0])] * 2]
    case("DynamicQuantizeLSTM", given, [None, hidden[None], memory[None]], hidden_size=2)


for family in (fused, norms, encoders, decoders, blocks, bytes_in_and_out, dynamic):
    family()
