"""Compiling, calling, state and reports."""

import array
import gc
import json
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import irc_compiler as irc
import ml_dtypes
import numpy as np
import pandas
import pytest

TESTS = Path(__file__).parent.parent
QUICK = {"iterations": 5, "ceilings": "off"}
ADD = """
func main(%x: f32[2, 3], %"y:0": f32[3]) {
  %sum = add(%x, %"y:0")
  %negative = less(%sum, 0)
  return %sum, %negative
}"""
LOG = """
state %log: f32[4, 2]
state %at: i64[]
func main(%x: f32[1, 2]) {
  %new = update_slice(%log, %x, %at, axis=0)
  %next = add(%at, 1)
  store %log = %new
  store %at = %next
  return %next
}
entry func rewind() {
  store %at = 0
}"""
X = np.arange(6, dtype=np.float32).reshape(2, 3) - 3
Y = np.array([1, 0, -1], np.float32)


def identity(kind):
    return irc.compile(f"func main(%x: {kind}[2]) {{\n %y = copy(%x)\n return %y\n}}")


@pytest.fixture(scope="module")
def add():
    return irc.compile(ADD)


@pytest.mark.parametrize("target", ["cpu", "vulkan", "ref"])
def test_inputs_go_by_position_or_name(target):
    model = irc.compile(ADD, target=target)
    assert model.target == target
    assert [(port.name, str(port)) for port in model.inputs] == [
        ("x", "f32[2, 3]"),
        ("y:0", "f32[3]"),
    ]
    for total, negative in (model(X, Y), model({"x": X, "y:0": Y}), model(X, **{"y:0": Y})):
        np.testing.assert_array_equal(total, X + Y, strict=True)
        np.testing.assert_array_equal(negative, X + Y < 0, strict=True)


class OnlyDLPack:
    def __dlpack__(self, **options):
        return X.__dlpack__(**options)

    def __dlpack_device__(self):
        return X.__dlpack_device__()


@pytest.mark.parametrize(
    "x",
    [
        np.asfortranarray(X),
        np.repeat(X, 2, axis=1)[:, ::2],
        X[::-1].copy()[::-1],
        X.astype(">f4"),
        X.astype(np.float64),
        X.astype(ml_dtypes.bfloat16),
        np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1).reshape(2, 3),
        memoryview(array.array("f", X.flat)).cast("B").cast("f", (2, 3)),
        X.astype(int).tolist(),
        OnlyDLPack(),
    ],
)
def test_any_layout_is_read_rightly(add, x):
    np.testing.assert_array_equal(add(x, Y)[0], X + Y)


@pytest.mark.parametrize(
    ("values", "named", "message"),
    [
        ((X.astype(np.int32), Y), {}, "'x' is f32, but was given int32"),
        ((X.astype(np.complex64), Y), {}, "given complex64"),
        ((X * np.float64(1e300), Y), {}, "does not fit"),
        ((X.reshape(3, 2), Y), {}, r"f32\[2, 3\], but was given the shape \[3, 2\]"),
        (([[1], [2, 3]], Y), {}, "cannot be read as an array"),
        ((X,), {}, "'y:0' is missing"),
        ((X, Y, Y), {}, "3 inputs"),
        ((X, Y), {"x": X}, "twice"),
        ((X,), {"z": Y}, "no input 'z'"),
    ],
)
def test_wrong_inputs_are_named(add, values, named, message):
    with pytest.raises(irc.InputError, match=message):
        add(*values, **named)


def test_integers_convert_only_if_they_fit():
    model = identity("i8")
    assert model(np.array([-128, 127]))[0].tolist() == [-128, 127]
    for values in (np.array([0, 128]), np.array([0, 255], np.uint8), np.ones(2)):
        with pytest.raises(irc.InputError):
            model(values)


def test_bf16_comes_back_as_it_went():
    x = np.array([1.5, -3], ml_dtypes.bfloat16)
    np.testing.assert_array_equal(identity("bf16")(x)[0], x, strict=True)


def test_results_are_the_callers_own():
    model = irc.compile("func main(%x: f32[100000]) {\n %y = neg(%x)\n return %y\n}")
    x = irc.empty((100000,))
    x[:] = 1
    (first,) = model(x)
    (second,) = model(first)
    del model
    gc.collect()
    assert x.ctypes.data % 64 == first.ctypes.data % 64 == 0
    assert (first == -1).all() and (second == 1).all()


def test_errors_have_their_kind_and_place():
    with pytest.raises(irc.InputError, match=r"broken\.ir:2:\d+: .*'nag'") as caught:
        irc.compile("func main(%x: f32[2]) {\n %y = nag(%x)\n}", name="broken.ir")
    assert (caught.value.file, caught.value.line) == ("broken.ir", 2)
    with pytest.raises(irc.InputError, match=r"absent\.onnx"):
        irc.compile("absent.onnx")
    with pytest.raises(irc.InputError, match="thread"):
        irc.compile(ADD, thraeds=2)
    with pytest.raises(irc.CheckError):
        irc.compile("func main(%x: f32[]) {\n expect(%x, 1)\n}")(2.0)


def test_state_and_entries():
    model = irc.compile(LOG)
    assert [int(model([[n, n]])[0]) for n in (5, 6)] == [1, 2]
    assert model.entries["rewind"]() == []
    assert model([[7, 7]])[0] == 1
    assert model.read_state("log")[:, 0].tolist() == [7, 6, 0, 0]
    model.write_state("at", 3)
    assert model([[8, 8]])[0] == 4
    model.reset()
    assert not model.read_state("log").any()


def test_a_saved_model_loads(add, tmp_path):
    path = tmp_path / "add.ircx"
    add.save(path)
    for source in (path, str(path), path.read_bytes()):
        np.testing.assert_array_equal(irc.compile(source)(X, Y)[0], X + Y)
    with pytest.raises(irc.InputError, match="compiled already"):
        irc.compile(path, precision="f16")


def test_a_cache_entry_leaves_nothing_to_compile(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    for path in (tmp_path / "miss.ircx", tmp_path / "hit.ircx"):
        irc.compile(ADD).save(path)
        (entry,) = tmp_path.glob("irc/*.ircx")
        assert entry.read_bytes() == path.read_bytes()


def test_weights_come_from_memory_and_are_shared():
    text = """dim rows
    func main(%x: f32[rows, 256]) {
      %w = load(f32[256, 256], "<memory>", "w")
      %y = matmul(%x, %w)
      return %y
    }"""
    w = np.random.default_rng(0).standard_normal((256, 256), np.float32)
    original, context = w.copy(), irc.Context(threads=2)
    models = [
        irc.compile(text, weights={"w": w}, dims={"rows": n}, share=context) for n in (1, 256)
    ]
    np.testing.assert_array_equal(w, original)
    w[:] = 0
    np.testing.assert_array_equal(models[1](np.eye(256, dtype=np.float32))[0], original)
    assert w.nbytes <= context.weight_bytes < 1.5 * w.nbytes


def test_notes_and_progress_reach_the_user():
    text = 'func main() {\n %w = load(f32[3], "<memory>", "w")\n return %w\n}'
    stages = []
    with pytest.warns(irc.Note, match="converted 'w' from f64 to f32"):
        irc.compile(
            text,
            weights={"w": np.ones(3)},
            cache=False,
            progress=lambda stage, _: stages.append(stage),
        )
    assert "fuse" in stages


def test_a_report_in_each_form(add, tmp_path):
    report = add.report(X, options=QUICK)
    assert "Total time" in str(report)
    assert report.json["total_ms"]["trimmed_mean"] == pytest.approx(report.total_ms)
    assert [entry["origin"] for entry in report.json["inputs"]] == ["given", "made up"]
    table = pandas.DataFrame(report.rows)
    assert list(table["name"]) == [row["name"] for row in report.json["instructions"]]
    assert table["time_ms"].dtype == np.float64
    page = report._repr_html_()
    assert page.startswith("<iframe") and page.count("<") == 2 and "&lt;script" in page
    report.save(tmp_path / "report.json")
    assert json.loads((tmp_path / "report.json").read_text()) == report.json
    assert json.loads(report.compare(report, "json"))["change_percent"] == 0


@pytest.fixture
def ctrl_c():
    """A process that a shell starts in the background ignores the signal."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


def test_ctrl_c_stops_a_report(add, ctrl_c):
    def interrupt(stage, _done):
        if stage == "measuring":
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        add.report(
            options={"iterations": 100000, "pause": 10, "warmup": 0, "ceilings": "off"},
            progress=interrupt,
        )
    np.testing.assert_array_equal(add(X, Y)[0], X + Y)


@pytest.mark.parametrize("stop_at", ["cse", "scheduling", "generating code"])
def test_ctrl_c_stops_compiling(stop_at, ctrl_c):
    stages = []

    def interrupt(stage, _done):
        stages.append(stage)
        if stage == stop_at:
            signal.raise_signal(signal.SIGINT)

    # Many kernels, so that the calling thread has some to generate.
    lines = [f" %y{n} = reduce_sum(%x{n})" for n in range(64)]
    inputs = ", ".join(f"%x{n}: f32[{n + 2}]" for n in range(64))
    text = "\n".join(
        [
            f"func main({inputs}) {{",
            *lines,
            f" return {', '.join(f'%y{n}' for n in range(64))}",
            "}",
        ]
    )
    with pytest.raises(KeyboardInterrupt):
        irc.compile(text, cache=False, progress=interrupt)
    assert stages.index(stop_at) == len(stages) - 1


def test_the_gil_is_released_while_running():
    model = irc.compile("func main(%x: f32[]) {\n %y = delay(%x, us=300000)\n return %y\n}")
    order = []
    begun = threading.Event()

    def run():
        begun.set()
        model(1.0)
        order.append("run")

    interval = sys.getswitchinterval()
    sys.setswitchinterval(100)  # so that only a release lets this thread in
    try:
        thread = threading.Thread(target=run)
        thread.start()
        begun.wait()
        for _ in range(1000):
            time.sleep(0)
        order.append("other")
        thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert order == ["other", "run"]


def test_language_models(tmp_path):
    subprocess.run(
        [sys.executable, "-B", TESTS / "gguf/Inputs/write_files.py"], cwd=tmp_path, check=True
    )
    model = irc.compile(tmp_path / "model.gguf", precision="f32", context=32)
    greedy = json.loads((tmp_path / "greedy.json").read_text())
    prompt = list(b"a prompt")
    assert list(model.generate_tokens(prompt, 6)) == greedy
    model.rewind(len(prompt))
    (logits,) = model(tokens=greedy[:2])
    assert logits.shape == (1, model.vocabulary) and logits.argmax() == greedy[2]
    with pytest.raises(irc.InputError, match="274"):
        model([274])
    report = model.report(options={**QUICK, "prefill": 8, "decode": 4})
    assert {row["phase"] for row in report.rows} == {"prefill", "decode"}
    command = [
        sys.executable,
        "-m",
        "irc_compiler",
        "model.gguf",
        "--precision=f32",
        "--prompt=hi",
        "--generate=5",
    ]
    printed = subprocess.run(command, cwd=tmp_path, check=True, capture_output=True).stdout
    assert "".join(model.generate("hi", 5)) == printed.decode().removesuffix("\n")


def test_the_wheel_has_the_command():
    command = Path(sys.executable).with_name("irc")
    printed = subprocess.run([command, "--version"], check=True, capture_output=True, text=True)
    assert irc.__version__ in printed.stdout
    assert subprocess.run([command, "absent.ir"], check=False).returncode == 2
