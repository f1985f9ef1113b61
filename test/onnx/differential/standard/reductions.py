"""Seeded nodes that work along axes: softmaxes, reductions, selections and totals."""

from drawing import ANY, FLOATS, NUMBERS, Node, ints, operators


@operators("Softmax LogSoftmax Hardmax")
@operators("Flatten", ANY)
def along_axis(d):
    x = d.array(d.shape(2))
    return Node([x], {"axis": d.maybe(d.axis(x.ndim))})


@operators("ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd ReduceL1", FLOATS + " int32 int64")
@operators("ReduceL2 ReduceSumSquare ReduceLogSum ReduceLogSumExp")
def reduction(d):
    x = d.array(d.shape(1, 3), 0.1 if d.op == "ReduceLogSum" else -1, 1.5)
    since = 13 if d.op == "ReduceSum" else 18
    node = Node([x], {"keepdims": d.flag(), "noop_with_empty_axes": d.flag(since)})
    return d.moved(node, "axes", d.maybe(d.axes(x.ndim)), since)


@operators("ArgMax ArgMin", NUMBERS)
def arg_extreme(d):
    x = d.array(d.shape(1)).round()
    axis = d.maybe(d.axis(x.ndim))
    return Node([x], {"axis": axis, "keepdims": d.flag(), "select_last_index": d.flag(12)})


@operators("TopK", NUMBERS)
def top_k(d):
    x = d.array(d.shape(1)).round()
    axis = d.axis(x.ndim)
    k = d.int(1, x.shape[axis])
    node = Node([x], {"axis": axis, "largest": d.flag(11)}, 2)
    return d.moved(node, "k", k if d.opset < 10 else [k], 10)


@operators("CumSum", FLOATS + " int32 int64")
def cumulative(d):
    x = d.array(d.shape(1))
    return Node([x, ints(d.axis(x.ndim))], {"exclusive": d.flag(), "reverse": d.flag()})
