"""Writes models that branch and loop as they run, and NumPy's results, as backend tests."""

import sys

import numpy as np
from models import parse, save_case

generator = np.random.default_rng(0)


def floats(*shape):
    return generator.uniform(-1, 1, shape).astype(np.float32)


def case(name, text, inputs, outputs):
    save_case(sys.argv[1], name, parse(text), inputs, [np.asarray(y) for y in outputs])


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


x = floats(3)
for taken in (True, False):
    case(
        f"if_{taken}",
        """g (bool go, float[3] x) => (float[3] y, float[3] z) <float[3] w = {1, 2, 3}> {
          y, z = If(go) <
            then_branch = t () => (float[3] a, float[3] b) { a = Mul(x, w) b = Identity(w) },
            else_branch = e () => (float[3] c, float[3] d) { c = Neg(x) d = Identity(x) }>
        }""",
        [np.array(taken), x],
        [x * np.float32([1, 2, 3]), np.float32([1, 2, 3])] if taken else [-x, x],
    )

for limit, rounds in ((100, 7), (3, 3), (0, 0)):
    case(
        f"while_{limit}",
        """g (int64 n, float[1] x) => (float[1] y, int64 last) <bool yes = {1}, int64 none = {-1}> {
          y, last = Loop(n, yes, x, none) <body = b (int64 i, bool go, float[1] a, int64 before)
              => (bool[1] more, float[1] twice, int64 at) <float hundred = {100}> {
            twice = Add(a, a)
            more = Less(twice, hundred)
            at = Identity(i)
          }>
        }""",
        [np.array(limit), np.float32([1])],
        [np.float32([2**rounds]), np.int64(rounds - 1)],
    )

case(
    "while_with_scan_output",
    """g (float[1] x) => (float[n, 1] all) <int64 limit = {9223372036854775807}, bool yes = {1}> {
      y, all = Loop(limit, yes, x) <body = b (int64 i, bool go, float[1] a)
          => (bool[1] more, float[1] twice, float[1] kept) <float hundred = {100}> {
        twice = Add(a, a)
        more = Less(twice, hundred)
        kept = Identity(a)
      }>
    }""",
    [np.float32([10])],
    [np.float32([[10], [20], [40], [80]])],
)

table = floats(40, 3)
case(
    "for_with_scan_output",
    """g (float[40, 3] t, float[3] x) => (float[3] y, float[40, 3] all)
        <int64 n = {40}, bool yes = {1}> {
      y, all = Loop(n, yes, x) <body = b (int64 i, bool go, float[3] a)
          => (bool same, float[3] sum, float[3] kept) {
        row = Gather(t, i)
        sum = Add(a, row)
        kept = Identity(a)
        same = Identity(go)
      }>
    }""",
    [table, x],
    [x + table.sum(0), x + table.cumsum(0) - table],
)

columns = floats(3, 40)
sums = x + (table + columns.T[::-1]).cumsum(0)
case(
    "scan",
    """g (float[3] x, float[40, 3] t, float[3, 40] c) => (float[3] y, float[3, 40] all) {
      y, all = Scan(x, t, c) <num_scan_inputs = 2, scan_input_axes = [0, 1],
          scan_input_directions = [0, 1], scan_output_axes = [1], scan_output_directions = [1],
          body = b (float[3] a, float[3] row, float[3] column) => (float[3] sum, float[3] kept) {
        sum = Sum(a, row, column)
        kept = Identity(sum)
      }>
    }""",
    [x, table, columns],
    [sums[-1], sums[::-1].T],
)


def lstm_step(projected, h, c, r, bias):
    i, o, f, g = np.split(projected + r @ h + bias, 4)
    c = sigmoid(f) * c + sigmoid(i) * np.tanh(g)
    return sigmoid(o) * np.tanh(c), c


def gru_step(projected, h, c, r, bias):
    own, recurrent = np.split(projected, 3), np.split(r @ h + bias, 3)
    update, reset = sigmoid(own[0] + recurrent[0]), sigmoid(own[1] + recurrent[1])
    return (1 - update) * np.tanh(own[2] + reset * recurrent[2]) + update * h, c


for op, gates, step, more in (
    ("LSTM", 4, lstm_step, ""),
    ("GRU", 3, gru_step, ", linear_before_reset = 1"),
):
    width, lengths = 5 * gates, np.int32([30, 11])
    inputs, w, r, b = (
        floats(30, 2, 4),
        floats(2, width, 4),
        floats(2, width, 5) / 2,
        floats(2, 2 * width),
    )
    y, last = np.zeros((30, 2, 2, 5), np.float32), np.zeros((2, 2, 5), np.float32)
    for side, item in np.ndindex(2, 2):
        h = c = np.zeros(5)
        for t in range(lengths[item])[:: 1 - 2 * side]:
            h, c = step(w[side] @ inputs[t, item] + b[side, :width], h, c, r[side], b[side, width:])
            y[t, side, item] = last[side, item] = h
    case(
        op,
        f"""g (float[30, 2, 4] x, float[2, {width}, 4] w, float[2, {width}, 5] r,
               float[2, {2 * width}] b, int32[2] n) => (float[30, 2, 2, 5] y, float[2, 2, 5] h) {{
          y, h = {op}<hidden_size = 5, direction = "bidirectional"{more}>(x, w, r, b, n)
        }}""",
        [inputs, w, r, b, lengths],
        [y, last],
    )


def suppress(corners, scores, most, least):
    """For squares of side 1, which may share a third of their union."""
    kept = []
    for box in np.argsort(-scores, kind="stable"):
        shared = np.maximum(1 - abs(corners[kept] - corners[box]), 0).prod(1)
        if len(kept) < most and scores[box] > least and (shared < 0.5).all():
            kept.append(box)
    return kept


# In the first class the best boxes lie apart. In the second they lie on each other, so the floor is
# lowered, and in the third too few score enough. Many scores are equal.
corners = generator.integers(0, 40, (1100, 2)).astype(np.float32) / 2 + np.float32([0, 0.125])
corners[:900] = corners[0]
scores = floats(3, 1100).round(2)
scores[0, 900:] += 2
scores[1, :900] += 2
scores[2, :-3] -= 2
scores[2, -3:] = 1
chosen = [[0, i, box] for i, row in enumerate(scores) for box in suppress(corners, row, 6, 0)]
case(
    "suppression_of_few",
    """g (float[1, 1100, 4] boxes, float[1, 3, 1100] scores) => (int64[n, 3] y)
        <int64[1] most = {6}, float[1] overlap = {0.33}, float[1] least = {0}> {
      y = NonMaxSuppression(boxes, scores, most, overlap, least)
    }""",
    [np.hstack([corners, corners + 1])[None], scores[None]],
    [np.int64(chosen)],
)
