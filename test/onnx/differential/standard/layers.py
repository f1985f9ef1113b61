"""Seeded norms, recurrent layers, attention and losses."""

from drawing import Fixed, Node, operators


def epsilon(d):
    return {"epsilon": d.maybe(1e-3, 0.5)}


@operators("BatchNormalization InstanceNormalization")
def channel_norm(d):
    x = d.array([*d.shape(2, 2), 5, *d.shape(0, 2)])
    inputs = [x] + [d.array(x.shape[1:2], 0.5, 2) for _ in range(4 if "Batch" in d.op else 2)]
    if "Batch" in d.op and d.flag(14):
        return Node(inputs, {**epsilon(d), "training_mode": 1, "momentum": d.maybe(0.5)}, 3)
    return Node(inputs, epsilon(d))


@operators("GroupNormalization", "float32 float16")
def group_norm(d):
    groups, size = d.ints(2, 1, 3)
    count = groups * size if d.opset >= 21 else groups
    inputs = [d.array([2, groups * size, 5, *d.shape(0, 1)]), d.array([count]), d.array([count])]
    return Node(inputs, {**epsilon(d), "num_groups": groups}, tolerance=1e-4)


@operators("LayerNormalization RMSNormalization SimplifiedLayerNormalization")
def row_norm(d):
    x = d.array([*d.shape(0, 3), d.int(4, 9)])
    axis = d.maybe(d.int(-x.ndim, x.ndim - 1))
    row = list(x.shape[-1 if axis is None else axis :])
    inputs = [x, d.array(d.pick(row, row, d.broadcastable(row)))]
    if d.op == "LayerNormalization":
        return Node([*inputs, d.maybe(d.array(row))], {**epsilon(d), "axis": axis}, d.pick(1, 3))
    return Node(inputs, {**epsilon(d), "axis": axis}, 1 if "RMS" in d.op else d.int(1, 2))


@operators("LpNormalization")
def lp_norm(d):
    x = d.array(d.shape(1))
    return Node([x], {"axis": d.maybe(d.axis(x.ndim)), "p": d.maybe(1, 2)})


@operators("MeanVarianceNormalization", "float32")
def mean_variance_norm(d):
    return Node([d.array([*d.ints(3, 2, 4), 5])], {"axes": d.maybe([3], [1, 3], [0, 1, 2, 3])})


@operators("LRN")
def local_response_norm(d):
    attributes = {name: d.maybe(0.5, 2.0) for name in ("alpha", "beta", "bias")}
    return Node([d.array(d.shape(4, 4))], {"size": d.pick(1, 3, 5), **attributes})


@operators("RNN GRU LSTM", "float32")
def recurrent(d):
    gates, functions = {"RNN": (1, 1), "GRU": (3, 2), "LSTM": (4, 3)}[d.op[-4:]]
    steps, batch, width, size = d.ints(4, 1, 4)
    direction = d.maybe("forward", "reverse", "bidirectional")
    count = 2 if direction == "bidirectional" else 1
    inputs = [d.array([steps, batch, width])]
    inputs += [Fixed(d.array([count, gates * size, each], -1, 1)) for each in (width, size)]
    inputs.append(d.maybe(d.array([count, 2 * gates * size], -1, 1)))
    inputs.append(d.maybe(d.array([batch], 0, steps, "int32")))
    inputs.append(d.maybe(d.array([count, batch, size], -1, 1)))
    names = [d.pick("Tanh", "Sigmoid", "Softsign", "Relu") for _ in range(count * functions)]
    attributes = {"hidden_size": size, "direction": direction, "clip": d.maybe(0.7)}
    attributes["activations"] = d.maybe(names)
    if d.op == "GRU":
        attributes["linear_before_reset"] = d.flag()
    if gates == 4:
        inputs += [
            d.maybe(d.array(shape, -1, 1)) for shape in ([count, batch, size], [count, 3 * size])
        ]
        attributes["input_forget"] = d.flag()
    return Node(inputs, attributes, 3 if gates == 4 else 2)


@operators("Attention", "float32 float16")
def attention(d):
    batch, shared, group, queries, keys = d.ints(5, 1, 3)
    heads, past, size, value_size = shared * group, d.maybe(2), 4, d.pick(4, 6)
    # ONNX Runtime hides no new key from a lone query.
    keys = queries if past else keys
    shapes = [(heads, queries, size), (shared, keys, size), (shared, keys, value_size)]
    attributes = {"is_causal": d.flag(), "scale": d.maybe(0.3), "softcap": d.maybe(2.0)}
    if d.int(0, 1):
        attributes |= {"q_num_heads": heads, "kv_num_heads": shared}
        shapes = [(tokens, count * each) for count, tokens, each in shapes]
    mask_shape = [*d.broadcastable([batch, heads]), queries, keys + (past or 0)]
    visible = d.array(mask_shape, dtype=bool)
    visible[..., 0] = True
    inputs = [d.array([batch, *shape], -1, 1) for shape in shapes]
    inputs.append(d.maybe(visible, d.array(mask_shape)))
    inputs += [past and d.array([batch, shared, past, each], -1, 1) for each in (size, value_size)]
    return Node(inputs, attributes, 3 if past else 1)


@operators("RotaryEmbedding", "float32 float16")
def rotary_embedding(d):
    batch, heads, tokens = d.ints(3, 1, 3)
    rotated, flat = d.maybe(4), d.int(0, 1)
    x = d.array([batch, tokens, heads * 8] if flat else [batch, heads, tokens, 8])
    positions = d.maybe(d.array([batch, tokens], 0, 5, "int64"))
    table = [*([batch, tokens] if positions is None else [6]), (rotated or 8) // 2]
    attributes = {"interleaved": d.flag(), "rotary_embedding_dim": rotated, "num_heads": heads}
    return Node([x, d.array(table, -1, 1), d.array(table, -1, 1), positions], attributes)


@operators("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", "float32")
def loss(d):
    x = d.array([d.int(2, 4), 4, *d.shape(0, 2)])
    labels = d.array([len(x), *x.shape[2:]], 0, 3, "int64")
    attributes = {"reduction": d.maybe("none", "sum", "mean"), "ignore_index": d.maybe(1, -100)}
    return Node([x, labels, d.maybe(d.array([4], 0.5, 2))], attributes)
