"""Seeded matrix products."""

from drawing import FLOATS, Node, operators


def matmul_shapes(d):
    batch, (m, k, n) = d.shape(0, 2), d.ints(3, 1, 9)
    return [*d.broadcastable(batch), m, k], [*d.broadcastable(batch), k, n]


@operators("MatMul", FLOATS + " int32 int64")
def matmul(d):
    a, b = matmul_shapes(d)
    return Node([d.array(d.pick(a, a, a[-1:])), d.either(d.array(d.pick(b, b, b[-2:-1])))])


@operators("Gemm")
def gemm(d):
    m, k, n = d.ints(3, 1, 9)
    flags = {"transA": d.flag(), "transB": d.flag()}
    # Large enough that the unscaled product overflows f16.
    size, alpha = d.pick((3, d.maybe(0.5, -2.0)), (250, 0.001))
    a = d.array([k, m] if flags["transA"] else [m, k], -size, size)
    b = d.array([n, k] if flags["transB"] else [k, n], -size, size)
    c = d.array(d.broadcastable([m, n]))
    inputs = [a, d.either(b), d.maybe(c) if d.opset >= 11 else c]
    return Node(inputs, {**flags, "alpha": alpha, "beta": d.maybe(0.0, 0.5)})


@operators("Einsum", "float32 float64 int32")
def einsum(d):
    extents = dict(zip("abcD", d.ints(4, 1, 4), strict=True))
    terms = ["".join(d.rng.choice(list(extents), d.int(1, 3))) for _ in range(d.int(1, 3))]
    batch = d.pick([], d.shape(1, 2))
    dots = "..." if batch else ""
    used = sorted(set("".join(terms)))
    result = "".join(d.rng.permutation(used)[: d.int(0, len(used))])
    equation = ",".join(dots + term for term in terms) + d.pick("", f"->{dots}{result}")
    return Node([d.array(batch + [extents[c] for c in t]) for t in terms], {"equation": equation})


@operators("Det", "float32")
def determinant(d):
    return Node([d.array(d.shape(0, 2) + [d.int(1, 4)] * 2)], tolerance=1e-4)
