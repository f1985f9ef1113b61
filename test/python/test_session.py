"""InferenceSession, beside ONNX Runtime's in the same process."""

from concurrent.futures import ThreadPoolExecutor

import irc_compiler as irc
import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest


def parse(graph, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]> {graph}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(v, k) for k, v in weights.items())
    return model


RANDOM = np.random.default_rng(0)
ENCODER = parse(
    """g (int64[batch, tokens] ids) => (float[batch, tokens, 8] states, float[batch, 8] mean) {
      x = Gather(table, ids)
      keys = Transpose<perm = [0, 2, 1]>(x)
      scores = MatMul(x, keys)
      shares = Softmax(scores)
      states = MatMul(shares, x)
      mean = ReduceMean<keepdims = 0>(states, axes)
    }""",
    table=RANDOM.standard_normal((50, 8), np.float32),
    axes=np.array([1]),
)


class Pair:
    """Both sessions, and how many times irc has compiled."""

    def __init__(self, model, **options):
        self.compilations = 0
        self.ours = irc.InferenceSession(model, cache=False, progress=self.count, **options)
        self.theirs = onnxruntime.InferenceSession(model.SerializeToString())

    def count(self, stage, done):
        self.compilations += (stage, done) == ("importing", 0)

    def check(self, **feed):
        for got, want in zip(self.ours.run(None, feed), self.theirs.run(None, feed), strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5, strict=True)


def test_it_describes_the_model_as_onnx_runtime_does():
    pair = Pair(ENCODER)
    for ports in ("get_inputs", "get_outputs"):
        ours, theirs = (getattr(session, ports)() for session in (pair.ours, pair.theirs))
        assert [(p.name, p.type, p.shape) for p in ours] == [
            (p.name, p.type, p.shape) for p in theirs
        ]
    assert pair.compilations == 0


def test_it_takes_each_form_of_model(tmp_path):
    onnx.save(ENCODER, tmp_path / "model.onnx", save_as_external_data=True, size_threshold=1000)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 3
    feed = {"ids": np.array([[1, 2, 3]])}
    session = irc.InferenceSession(
        tmp_path / "model.onnx", options, providers=["CPUExecutionProvider"]
    )
    assert session.report(feed, {"iterations": 5, "ceilings": "off"}).json["threads"] == 3
    whole = onnx.load(tmp_path / "model.onnx")
    ENCODER.CopyFrom(whole)  # saving took its weights
    for model in (whole, whole.SerializeToString()):
        (mean,) = irc.InferenceSession(model).run(["mean"], feed)
        np.testing.assert_allclose(mean, session.run(None, feed)[1], rtol=1e-6)
        np.testing.assert_allclose(mean, irc.compile(model, inputs=feed)(**feed)[1], rtol=1e-5)


def test_ranges_widen_when_an_input_passes_them():
    pair = Pair(ENCODER)
    for shape, compilations in [
        ((1, 7), 1),
        ((3, 16), 1),
        ((1, 1), 1),
        ((2, 40), 2),
        ((16, 99), 2),
    ]:
        pair.check(ids=RANDOM.integers(0, 50, shape))
        assert pair.compilations == compilations


def test_dims_give_the_first_ranges():
    pair = Pair(ENCODER, dims={"batch": 2, "tokens": (1, 40)})
    for shape, compilations in [((2, 3), 1), ((2, 40), 1), ((1, 3), 2)]:
        pair.check(ids=RANDOM.integers(0, 50, shape))
        assert pair.compilations == compilations


@pytest.mark.filterwarnings("error::irc_compiler.Note")
def test_ranges_have_no_room_where_memory_has_none():
    pair = Pair(
        parse(
            "g (float[a, b, c, d, e, f, 16384] x) => (float[a, b, c, d, e, f, 16384] y) "
            "{ y = Relu(x) }"
        )
    )
    for count in (2, 1):
        pair.check(x=RANDOM.standard_normal((1, 1, 1, 1, 1, count, 16384), np.float32))
    assert pair.compilations == 2  # the first was refused


def test_a_range_is_a_limit_for_a_compiled_model():
    model = irc.compile(ENCODER, dims={"batch": 1, "tokens": (1, 9)})
    assert model.inputs[0].shape == (1, "tokens")
    assert [model(ids=[[0] * n])[0].shape for n in (9, 2)] == [(1, 9, 8), (1, 2, 8)]
    with pytest.raises(irc.InputError, match=r"tokens.*10"):
        model(ids=[[0] * 10])


def test_one_name_for_axes_that_differ():
    pair = Pair(parse("g (float[n, n] x) => (float[n, n] y) { y = Relu(x) }"))
    for shape in [(2, 2), (1, 3), (4, 4), (1, 3)]:
        pair.check(x=RANDOM.standard_normal(shape, np.float32))


@pytest.mark.filterwarnings("ignore::irc_compiler.Note")
def test_an_input_that_decides_a_shape_may_change():
    pair = Pair(parse("g (float[2, 3] x, int64[1] axes) => (float[] y) { y = ReduceSum(x, axes) }"))
    for axis in (0, 1, 0):
        pair.check(x=RANDOM.standard_normal((2, 3), np.float32), axes=np.array([axis]))


@pytest.mark.filterwarnings("ignore::irc_compiler.Note")
def test_an_extent_that_depends_on_data_may_grow():
    pair = Pair(
        parse(
            "g (int64 n) => (int64[?] y) { y = Range(zero, n, one) }",
            zero=np.array(0),
            one=np.array(1),
        )
    )
    for count in (3, 2, 100000, 5):
        pair.check(n=np.array(count))


def test_threads_share_a_session():
    pair = Pair(ENCODER)
    batches = [RANDOM.integers(0, 50, (1 + n % 3, 1 + n)) for n in range(60)]
    with ThreadPoolExecutor(4) as pool:
        assert len(list(pool.map(lambda ids: pair.check(ids=ids), batches))) == 60


def test_a_token_outside_its_table_is_an_error():
    pair = Pair(ENCODER)
    pair.check(ids=np.array([[-50, 49]]))
    for token in (50, -51):
        with pytest.raises(irc.InputError, match=f"element 1 of input 'ids' is {token}.* 50 rows"):
            pair.ours.run(None, {"ids": np.array([[0, token]])})


@pytest.mark.parametrize(
    ("names", "feed", "message"),
    [
        (None, {}, r"\['ids'\] are missing"),
        (None, {"ids": np.zeros(3, np.int64)}, r"was given \[3\]"),
        (None, {"ids": np.zeros((1, 3))}, "given float64"),
        (None, {"ids": [[1]], "mask": [[1]]}, "'mask'"),
        (["logits"], {"ids": [[1]]}, "no output 'logits'"),
    ],
)
def test_mistakes_are_named(names, feed, message):
    with pytest.raises(irc.InputError, match=message):
        irc.InferenceSession(ENCODER).run(names, feed)


def test_its_outputs_are_the_models_own():
    with pytest.raises(irc.InputError, match="`compile` takes output"):
        irc.InferenceSession(ENCODER, output="mean")


def test_what_is_not_a_model_is_refused_at_once():
    with pytest.raises(irc.InputError):
        irc.InferenceSession(ENCODER.SerializeToString()[:-20])
