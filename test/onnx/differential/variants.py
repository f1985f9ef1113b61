"""The same one-node model with shapes that vary, or with arguments that each run computes.

Each function changes a copy of the model, and returns it with its inputs and its dimensions'
ranges, or None if there is nothing to change.
"""

import copy

import numpy as np
from drawing import port
from onnx import helper, numpy_helper

# The inputs that decide the result's shape, and that irc need not know when it compiles.
COMPUTED = {
    "AffineGrid": [1],
    "CenterCropPad": [1],
    "ConstantOfShape": [0],
    "Expand": [1],
    "OneHot": [1],
    "Pad": [1],
    "Range": [0, 1, 2],
    "Reshape": [1],
    "Resize": [2, 3],
    "Slice": [1, 2],
    "Split": [1],
    "Tile": [1],
    "TopK": [1],
    "Upsample": [1],
}
# For each input in turn, the axes that may vary. Other operators may vary on all.
IMAGE, TOKENS, OUTER = "image", "tokens", "all but the last"
AXES = {
    "Conv ConvTranspose ConvInteger FusedConv GroupNormalization BatchNormalization": [IMAGE],
    "DeformConv": [IMAGE, (), IMAGE],
    "QLinearConv Col2Im DFT LinearAttention AffineGrid": [(0,)],
    "Attention QAttention MultiHeadAttention GroupQueryAttention RotaryEmbedding": [TOKENS] * 3,
    "SkipLayerNormalization SkipSimplifiedLayerNormalization": [OUTER, OUTER],
    "GatherND ScatterND GridSample": [range(9), OUTER, OUTER],
    "LSTM GRU RNN DynamicQuantizeLSTM": [(0, 1)],
    "QLinearMatMul DynamicQuantizeMatMul MatMulIntegerToFloat": [OUTER],
    "STFT": [(0, 1)],
    "Det GatherBlockQuantized": [],
}


def free_axes(node, position, rank):
    listed = next((axes for ops, axes in AXES.items() if node.op_type in ops.split()), None)
    if listed is None:
        return range(rank)
    axes = listed[position] if position < len(listed) else ()
    named = {IMAGE: (0, 2, 3), TOKENS: (0, 2 if rank == 4 else 1), OUTER: range(rank - 1)}
    return [axis for axis in named.get(axes, axes) if axis < rank]


def needs_fixed_axes(node, feeds):
    attributes = {a.name: helper.get_attribute_value(a) for a in node.attribute}
    terms = attributes.get("equation", b"").replace(b".", b"").split(b"->")[0].split(b",")
    return {
        "Einsum": any(len(set(term)) < len(term) for term in terms),
        "Squeeze": len(node.input) < 2 and "axes" not in attributes,
        "Unique": "axis" in attributes,
        "QuantizeLinear": "axis" in attributes or "block_size" in attributes,
        "DequantizeLinear": "axis" in attributes or "block_size" in attributes,
        "Resize": attributes.get("antialias") or "keep_aspect_ratio_policy" in attributes,
        "Attention": node.domain != "" and np.ndim(feeds.get("x3")) == 1,
        "QAttention": np.ndim(feeds.get("x5")) == 1,
        "MultiHeadAttention": np.ndim(feeds.get("x4")) == 1,
        "ConvTranspose": "output_shape" in attributes,
    }.get(node.op_type, False)


def varying(draw, model, feeds, widest=40):
    """An extent of the first input varies. So may equal ones of the others, under any name."""
    model = copy.deepcopy(model)
    ranges = {}
    node = model.graph.node[0]
    for declared in [] if needs_fixed_axes(node, feeds) else model.graph.input:
        position = list(node.input).index(declared.name)
        axes = declared.type.tensor_type.shape.dim
        for axis in free_axes(node, position, len(axes)):
            extent = axes[axis].dim_value
            is_shared = f"n{extent}" in ranges
            if extent < 2 or (position > 0 and not is_shared) or draw.int(0, 3) == 0:
                continue
            name = f"n{extent}" + ("_again" if is_shared and draw.int(0, 2) == 0 else "")
            low = draw.pick(0, 1, 1, 2, extent)
            ranges.setdefault(name, [low, extent + min(draw.pick(1, extent + 1, 40), widest)])
            axes[axis].dim_param = name
    return (model, feeds, ranges) if ranges else None


def computed(draw, model, feeds):
    """Adds the sum of another input, which is 0, to some of the arguments."""
    names = [f"x{position}" for position in COMPUTED.get(draw.op, [])]
    tensors = [t for t in model.graph.initializer if t.name in names and all(t.dims)]
    if not tensors or (draw.op == "Resize" and needs_fixed_axes(model.graph.node[0], feeds)):
        return None
    # The bound of every computed axis grows with the ranges, and those bounds multiply.
    ranged = varying(draw, model, feeds, widest=1)
    model, feeds, ranges = ranged or (copy.deepcopy(model), feeds, {})
    feeds = {**feeds, "nothing": np.array([1, -1], np.float32)}
    graph = model.graph
    graph.input.append(port("nothing", feeds["nothing"]))
    nodes = [helper.make_node("ReduceSum", ["nothing"], ["zero"], keepdims=0)]
    for tensor in tensors[draw.int(0, len(tensors) - 1) :]:
        name = tensor.name
        wide = np.array(numpy_helper.to_array(tensor), np.float64)
        graph.initializer.append(numpy_helper.from_array(wide, f"{name}_wide"))
        graph.initializer.remove(tensor)
        nodes += [
            helper.make_node("Cast", ["zero"], [f"{name}_zero"], to=helper.TensorProto.DOUBLE),
            helper.make_node("Add", [f"{name}_wide", f"{name}_zero"], [f"{name}_sum"]),
            helper.make_node("Cast", [f"{name}_sum"], [name], to=tensor.data_type),
        ]
    graph.node.extend([*nodes, graph.node.pop()])
    return model, feeds, ranges
