"""Seeded nodes of ONNX Runtime's own operators."""

import functools

import ml_dtypes
import numpy as np
from drawing import BYTES, Fixed, Node, operators
from standard import elementwise, images, layers, movement, products, quantising

microsoft = functools.partial(operators, types="float32 float32 float16", domain="com.microsoft")


@microsoft("Gelu BiasGelu FastGelu QuickGelu")
def gelu(d):
    x = d.array(d.shape(1))
    bias = d.either(d.array(x.shape[-1:]))
    inputs = [x, {"BiasGelu": bias, "FastGelu": d.maybe(bias)}.get(d.op)]
    return Node(inputs, {"alpha": d.maybe(1.0, 0.5) if d.op == "QuickGelu" else None})


@microsoft("FusedMatMul TransposeMatMul")
def fused_matmul(d):
    batch, (m, k, n) = d.shape(0, 2), d.ints(3, 1, 9)
    attributes, inputs = {"alpha": d.maybe(0.125)}, []
    for name, matrix in (("A", [m, k]), ("B", [k, n])):
        flags = {f"trans{name}": d.flag()}
        flags[f"transBatch{name}"] = d.flag() if batch and d.op == "FusedMatMul" else None
        rows, columns = matrix[:: -1 if flags[f"trans{name}"] else 1]
        shape = [rows, *batch, columns] if flags[f"transBatch{name}"] else [*batch, rows, columns]
        inputs.append(d.either(d.array(shape)))
        attributes |= flags
    return Node(inputs, attributes)


@microsoft("FusedGemm", types="float32")
def fused_gemm(d):
    node = products.gemm(d)
    name = d.pick("Relu", "Tanh", "Sigmoid", "Softplus", "Elu", "HardSigmoid", "LeakyRelu", "Selu")
    parameters = elementwise.PARAMETERS.get(name, "").split()
    node.attributes |= {f"activation_{each}": d.pick(0.3, 1.5) for each in parameters}
    node.attributes["activation"] = name
    return node


@microsoft("FusedConv", types="float32")
def fused_convolution(d):
    node = images.convolution(d)
    choices = {"LeakyRelu": [0.2], "Clip": [0.0, 6.0], "HardSigmoid": [0.3, 0.4]}
    name = d.pick("Relu", "Tanh", "Sigmoid", "HardSwish", *choices)
    node.attributes |= {"activation": name, "activation_params": choices.get(name)}
    if d.int(0, 1):
        node.attributes |= {"auto_pad": "SAME_UPPER", "pads": None, "strides": None}
        node.attributes["dilations"] = None
        x, weights = (getattr(each, "array", each).shape for each in node.inputs[:2])
        node.inputs.append(d.array([x[0], weights[0], *x[2:]]))
    return node


@microsoft("SkipLayerNormalization SkipSimplifiedLayerNormalization")
def skip_norm(d):
    shape = [*d.ints(d.int(1, 2), 1, 3), d.int(4, 20)]
    inputs = [d.array(shape), d.array(d.pick(shape, shape[-2:], [1, *shape[-2:]][-len(shape) :]))]
    inputs.append(d.either(d.array(shape[-1:])))
    inputs += [d.maybe(d.array(shape[-1:])) for _ in range(1 if "Simplified" in d.op else 2)]
    return Node(inputs, layers.epsilon(d), d.pick(1, 4, [True, False, False, True]))


@microsoft("EmbedLayerNormalization", types="float32")
@microsoft("QEmbedLayerNormalization", types=BYTES)
def embed_norm(d):
    shape, has_segments = d.ints(2, 1, 5), d.maybe(True)
    sizes = [[9, 8], [6, 8], has_segments and [2, 8], [8], [8]]
    inputs = [d.array(shape, 0, 8, "int32"), has_segments and d.array(shape, 0, 1, "int32")]
    inputs += [size and Fixed(d.array(size, -90, 90)) for size in sizes]
    lengths = d.array([shape[0], 1], 0, shape[1], "int32")
    inputs.append(d.maybe((np.arange(shape[1]) < lengths).astype(np.int32)))
    if d.op.startswith("Q"):
        inputs += [size and d.scale() for size in sizes]
        inputs += [size and Fixed(d.levels([])) for size in sizes]
        return Node(inputs, layers.epsilon(d), 2)
    positions = d.maybe(d.array([d.pick(1, shape[0]), shape[1]], 0, 5, "int32"))
    return Node([*inputs, positions], layers.epsilon(d), d.int(2, 3))


def head_attributes(d, heads):
    attributes = {"num_heads": heads, "unidirectional": d.flag(), "scale": d.maybe(0.3)}
    return attributes | {"mask_filter_value": d.maybe(-500.0)}


def key_mask(d, batch, queries, keys, with_starts):
    """None, or a mask of any form under which each query sees the first key."""
    ends = d.array([batch], 1, keys, "int32")
    raw = d.array(d.pick([batch, keys], [batch, queries, keys]), 0, 1, "int32")
    raw[..., 0] = 1
    starts = d.array([batch], 0, 1, "int32") * (ends > 1)
    return d.pick(None, ends, raw, raw, np.concatenate([ends, starts]) if with_starts else raw)


def score_bias(d, batch, heads, queries, keys):
    return d.maybe(d.array([d.pick(1, batch), d.pick(1, heads), queries, keys]))


@microsoft("Attention", types="float32")
@microsoft("QAttention", types="uint8")
def packed_attention(d):
    (batch, heads, tokens), past = d.ints(3, 1, 4), d.maybe(1, 3)
    attributes, keys, width = head_attributes(d, heads), tokens + (past or 0), 12 * heads
    mask = key_mask(d, batch, tokens, keys, not attributes["unidirectional"])
    cache = past and d.array([2, batch, heads, past, 4], -1, 1, "float32")
    if d.op == "QAttention":
        weight_type, columns = d.pick(*BYTES.split()), d.pick([], [width])
        inputs = [d.levels([batch, tokens, 5]), d.either(d.weights([5, width], weight_type))]
        inputs += [d.array([width], dtype="float32"), d.scale(), d.scale(columns, 0.003), mask]
        inputs += [d.maybe(d.levels([])), d.maybe(Fixed(d.weights(columns, weight_type))), cache]
        return Node(inputs, attributes, 2 if past else 1, 1e-4)
    if not past and d.int(0, 1):
        attributes["qkv_hidden_sizes"] = [3 * heads, 3 * heads, 6 * heads]
    inputs = [d.array([batch, tokens, 5], -1, 1), d.either(d.array([5, width], -1, 1))]
    inputs += [d.array([width], -1, 1), mask, cache, score_bias(d, batch, heads, tokens, keys)]
    return Node(inputs, attributes, 2 if past else 1)


@microsoft("MultiHeadAttention", types="float32")
def multi_head_attention(d):
    (batch, heads, queries, fresh), past = d.ints(4, 1, 4), d.maybe(1, 3)
    attributes, sizes = head_attributes(d, heads), (4, 4 if past else d.pick(4, 6))
    fresh = queries if attributes["unidirectional"] else fresh
    keys, cached = fresh + (past or 0), not past and d.int(0, 2) == 0
    inputs = [d.array([batch, queries, 4 * heads], -1, 1)]
    for size in sizes:
        inputs.append(
            d.array([batch, heads, fresh, size] if cached else [batch, fresh, heads * size])
        )
    inputs.append(d.maybe(d.array([heads * (4 + sum(sizes))], -1, 1)))
    inputs += [key_mask(d, batch, queries, keys, False), score_bias(d, batch, heads, queries, keys)]
    inputs += [past and d.array([batch, heads, past, size]) for size in sizes]
    return Node(inputs, attributes, 3 if past or (not cached and d.int(0, 1)) else 1)


@microsoft("RotaryEmbedding")
def rotary_embedding(d):
    (batch, heads, tokens), rotated = d.ints(3, 1, 3), d.maybe(4, 8)
    x = d.array(d.pick([batch, tokens, heads * 8], [batch, heads, tokens, 8]))
    positions = d.array(d.pick([1], [batch, tokens]), 0, 5, "int64")
    tables = [d.either(d.array([9, (rotated or 8) // 2], -1, 1)) for _ in range(2)]
    attributes = {"interleaved": d.flag(), "rotary_embedding_dim": rotated}
    return Node([x, positions, *tables], attributes | {"num_heads": rotated and heads})


@microsoft("GroupQueryAttention")
def group_query_attention(d):
    shared, group, size = d.int(1, 2), d.int(1, 3), d.pick(16, 32)
    heads = shared * group
    prompt = d.int(1, 2), d.int(1, 5), 0
    batch, tokens, past = d.pick(
        prompt, (d.int(1, 3), 1, d.int(1, 5)), (1, d.int(2, 4), d.int(1, 5))
    )
    total = past + tokens
    lengths = d.array([batch], tokens if past else 1, total, "int32")
    lengths[0] = total
    widths = [heads * size, shared * size, shared * size]
    inputs = [d.array([batch, tokens, width], -1, 1) for width in widths]
    inputs = d.pick(inputs, [np.concatenate(inputs, 2), None, None])
    room = d.pick(past, total + 2)
    cached = past or d.int(0, 1)
    inputs += [d.array([batch, shared, room, size]) if cached else None for _ in range(2)]
    inputs += [lengths - 1, Fixed(np.array(total, np.int32))]
    attributes = {"num_heads": heads, "kv_num_heads": shared, "scale": d.maybe(0.3)}
    attributes |= {"do_rotary": d.flag(), "rotary_interleaved": d.flag()}
    attributes |= d.pick({}, {"local_window_size": d.int(1, 4)}, {"causal": 0}, {})
    if "local_window_size" in attributes and not past:
        inputs[5][:] = total - 1  # what a padded query sees through a window is unspecified
    table = [12, d.pick(8, size // 2)]
    inputs += [Fixed(d.array(table, -1, 1)) if attributes["do_rotary"] else None for _ in range(2)]
    inputs.append(d.maybe(d.array([batch, tokens], 0, 6, "int64")))
    inputs.append(score_bias(d, batch, heads, tokens, total))
    extra = d.pick(None, None, None, "softcap", "smooth_softmax", "sinks", "qk_output")
    if choice := {"softcap": 0.8, "smooth_softmax": 1, "qk_output": d.int(1, 2)}.get(extra):
        attributes[extra] = choice
    inputs.append(d.array([heads]) if extra == "sinks" else None)
    return Node(inputs, attributes, 4 if extra == "qk_output" else 3)


@microsoft("MatMulNBits")
def matmul_nbits(d):
    bits, block, columns = d.pick(2, 4, 4, 8), d.pick(16, 32, 64, 128), d.int(1, 20)
    depth = block * d.int(1, 5) - d.pick(0, 0, d.int(1, 9))
    blocks = -(-depth // block)
    shape = d.pick([columns, blocks], [columns * blocks])
    packed = d.levels([columns, -(-blocks * bits // 8)], "uint8")
    zeros = d.pick(None, packed, packed.ravel(), d.array(shape, 0, 2**bits - 1))
    usual = np.arange(depth, dtype=np.int32) // block
    groups = d.pick(*[None] * 3, usual, d.rng.permutation(usual), d.rng.choice(usual, depth))
    # With `g_idx`, ONNX Runtime takes all codes for 4 bits, and ignores packed zero points.
    groups = groups if bits == 4 and (zeros is None or zeros.dtype != np.uint8) else None
    inputs = [d.levels([columns, blocks, block * bits // 8], "uint8")]
    inputs += [d.scale(shape, dtype=d.dtype).array, zeros, groups, d.maybe(d.array([columns]))]
    inputs = [None if each is None else Fixed(each) for each in inputs]
    level = d.pick(None, 0, 1, 2, 3, 4, 4, 4)
    attributes = {"K": depth, "N": columns, "bits": bits, "block_size": block}
    x = d.array([*d.shape(0, 2), depth])
    if level == 4:
        # Whole steps of each block's scale: ONNX Runtime rounds only where it has a kernel.
        x = (d.array(x.shape, -127, 127, "int32") / 64).astype(d.dtype)
        x[..., ::block] = 127 / 64
    return Node([x, *inputs], attributes | {"accuracy_level": level})


@microsoft("GatherBlockQuantized")
def gather_blocks(d):
    kind, bits, block = d.pick("uint8", "uint8", "uint4", "int4"), 4, d.pick(16, 32)
    shape = d.shape(2, 3)
    gathered, axis = (0, -1) if kind == "uint8" else (d.axis(len(shape)), d.axis(len(shape)))
    shape[axis] = block * d.int(1, 3) - d.pick(0, 4)
    blocks = shape.copy()
    blocks[axis] = -(-shape[axis] // block)
    if kind == "uint8":
        bits = d.pick(2, 4, 8)
        codes, zeros = (d.levels([*s[:-1], -(-s[-1] * bits // 8)], kind) for s in (shape, blocks))
    else:
        lowest, dtype = (-8 if kind == "int4" else 0), getattr(ml_dtypes, kind)
        codes, zeros = (
            d.array(s, lowest, lowest + 15, "int8").astype(dtype) for s in (shape, blocks)
        )
    indices = movement.indices_into(d, d.shape(1, 2), shape[gathered] + 1)
    inputs = [Fixed(codes), indices, d.scale(blocks, dtype=d.dtype), d.maybe(Fixed(zeros))]
    attributes = {"bits": bits, "block_size": block, "gather_axis": gathered, "quantize_axis": axis}
    return Node(inputs, attributes)


@microsoft("QuantizeLinear", types=BYTES + " uint16 int16")
@microsoft("DequantizeLinear", types=BYTES + " uint16 int16")
def linear_quantisation(d):
    return quantising.linear_quantisation(d)


def parameters(d, size=0.02, optional=True):
    zero = Fixed(d.levels([]))
    return [d.scale(size=size), d.pick(zero, zero, None if optional else zero)]


@microsoft("QLinearAdd QLinearMul QLinearWhere", types=BYTES)
def quantised_binary(d):
    shape, optional = d.shape(1), d.op != "QLinearWhere"
    inputs = [] if optional else [d.array(shape, dtype=bool)]
    for each in (shape, d.broadcastable(shape)):
        inputs += [d.either(d.levels(each)), *parameters(d, optional=optional)]
    return Node(inputs + parameters(d, 0.05, optional), levels=1)


@microsoft("QLinearSigmoid QLinearLeakyRelu", types=BYTES)
def quantised_activation(d):
    inputs = [d.levels(d.shape(1)), *parameters(d), *parameters(d, 0.01, False)]
    return Node(inputs, {"alpha": d.maybe(0.3) if "Leaky" in d.op else None}, levels=1)


@microsoft("QLinearSoftmax", types=BYTES)
def quantised_softmax(d):
    x = d.levels([extent + 1 for extent in d.shape(2, 3)])
    result = [Fixed(np.float32(1 / 256)), Fixed(np.array(np.iinfo(d.dtype).min, d.dtype))]
    attributes = {"axis": d.axis(x.ndim), "opset": d.pick(11, 13)}
    return Node([x, *parameters(d), *result], attributes, levels=1)


@microsoft("QLinearConcat", types=BYTES)
def quantised_concat(d):
    shape, inputs = d.shape(1), parameters(d, optional=False)
    axis = d.axis(len(shape))
    for _ in range(d.int(1, 3)):
        shape[axis] = d.int(1, 3)
        inputs += [d.levels(shape), *parameters(d, optional=False)]
    return Node(inputs, {"axis": axis}, levels=1)


@microsoft("QLinearAveragePool QLinearGlobalAveragePool NhwcMaxPool", types=BYTES)
def quantised_pool(d):
    attributes, extents = images.window(d, d.int(1, 3), d.op == "NhwcMaxPool")
    if d.op == "NhwcMaxPool":
        return Node([d.levels([2, *extents, 3])], attributes)
    attributes = {} if "Global" in d.op else attributes | {"count_include_pad": d.flag()}
    if attributes.get("pads") and not attributes["count_include_pad"]:
        attributes["ceil_mode"] = d.flag()
    last = attributes["channels_last"] = d.flag()
    inputs = [d.levels([2, *extents, 3] if last else [2, 3, *extents])]
    for _ in range(2):
        inputs += parameters(d, optional="Global" not in d.op)
    return Node(inputs, attributes, levels=1)


@microsoft("QLinearConv", types=BYTES)
def quantised_convolution(d):
    node = quantising.quantised_product(d)
    node.attributes["channels_last"] = d.flag()
    if node.attributes["channels_last"]:
        node.inputs[0] = np.ascontiguousarray(np.moveaxis(node.inputs[0], 1, -1))
    return node


def quantised_weights(d, shape, columns):
    """Codes, scales and zero points, for the whole or for each column."""
    dtype, each = d.pick("int8", "int8" if d.dtype == "int8" else "uint8"), d.pick([], columns)
    return d.either(d.weights(shape, dtype)), d.scale(each), Fixed(d.weights(each, dtype))


@microsoft("QGemm", types=BYTES)
def quantised_gemm(d):
    (m, k, n), flags = d.ints(3, 1, 9), {"transA": d.flag(), "transB": d.flag()}
    inputs = [d.levels([k, m] if flags["transA"] else [m, k]), *parameters(d, optional=False)]
    inputs += quantised_weights(d, [n, k] if flags["transB"] else [k, n], [n])
    inputs.append(d.maybe(d.array(d.broadcastable([m, n]), -9999, 9999, "int32")))
    inputs += d.pick([], parameters(d, 0.2, False))
    return Node(inputs, flags | {"alpha": d.maybe(0.5)}, levels=1)


@microsoft("DynamicQuantizeMatMul", types="float32")
@microsoft("MatMulIntegerToFloat", types=BYTES)
def product_to_float(d):
    a, b = products.matmul_shapes(d)
    # For a batch of matrices, ONNX Runtime scales the bias too by the columns' scales.
    codes, scale, zero = quantised_weights(d, b, b[-1:] if len(b) == 2 else [])
    bias = d.maybe(d.array(b[-1:], dtype="float32"))
    if d.op == "DynamicQuantizeMatMul":
        return Node([d.array(a), codes, scale, d.maybe(zero), bias])
    scales = d.pick([d.scale(), scale], [d.scale(), scale], [scale, d.scale()])
    return Node([d.levels(a), codes, *scales, d.maybe(d.levels([])), d.maybe(zero), bias])


@microsoft("DynamicQuantizeLSTM", types="float32")
def quantised_lstm(d):
    node = layers.recurrent(d)
    dtype, by_column = d.pick(*BYTES.split()), d.int(0, 1)
    for position in (1, 2):
        count, columns, depth = node.inputs[position].array.shape
        each = [count, columns] if by_column else [count]
        node.inputs[position] = Fixed(d.weights([count, depth, columns], dtype))
        zeros = np.full(each, 0 if dtype == "int8" else 120, dtype)
        node.inputs += [d.scale(each, 0.004), Fixed(zeros)]
    # ONNX Runtime leaves finished sequences out of the range that it quantises.
    node.tolerance = 2e-3 if node.inputs[4] is None else 3e-2
    return node
