"""Seeded windows and Fourier transforms."""

from drawing import Node, floats, ints, operators


@operators("HannWindow HammingWindow BlackmanWindow")
def signal_window(d):
    return Node([ints(d.int(2, 20))], {"periodic": d.flag(), "output_datatype": d.maybe(1, 11)})


@operators("DFT", "float32 float64")
def fourier_transform(d):
    x = d.array([2, *d.ints(d.int(1, 2), 2, 9), d.int(1, 2)])
    inverse, axis = d.flag(), d.int(1, x.ndim - 2)
    one_sided = d.flag() if x.shape[-1] == 1 and not inverse else None
    node = Node([x, d.maybe(ints(d.int(2, 12)))], {"inverse": inverse, "onesided": one_sided})
    node.tolerance = 1e-4
    return d.moved(node, "axis", d.maybe(axis), 20)


@operators("STFT", "float32")
def short_time_transform(d):
    length = d.int(2, 9)
    inputs = [d.array([2, 20, 1]), ints(d.int(1, 5)), d.maybe(d.array([length])), ints(length)]
    return Node(inputs, {"onesided": d.flag()}, tolerance=1e-4)


@operators("MelWeightMatrix")
def mel_weights(d):
    sizes = [ints(d.int(2, 9)), ints(d.pick(16, 64, 400)), ints(16000)]
    return Node([*sizes, floats(d.pick(0, 50)), floats(d.pick(4000, 7600))])
