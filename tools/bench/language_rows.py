"""The rows for language models: speed, start-up, memory and accuracy, against llama.cpp."""

import json
import shlex
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import seeded_gguf
from contest import LONG_SAMPLE_S, BenchError, Effort, Ratio, Worker, alternate, take_turns
from peers import Stage, call
from rows import Result, Row

TRAINED = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILE_TYPES = {"f32": 0, "q4_0": 2, "q8_0": 7, "q4_k_m": 15}  # llama.cpp's numbers
MIXTURES = ("q4_0", "q4_k_m", "q8_0")
PROMPT, SHORT_PROMPT, DEEP = 256, 16, 4096
DECODED = 16  # in one sample
# Two runtimes that round activations differently are this far apart. Unrelated logits give 1.4.
ROUNDING = 0.2
AWKWARD_TEXTS = (
    *(" ", "  a  b   ", "\t\r\n \n\n x\n", "I'M he'LL it's 'tis ''s", "1234567 3.14159 ١٢٣٤ ½²"),
    *(
        "naïve café ÉCOLE éÉé ǅ",
        "e\u0301 \u0301 a\u200db",
        "日本語のテキスト、한국어。",
        "\x00\x01\x7f\x85\xa0\u180e\u2028\u3000x",
    ),
    *(
        "🦙👨‍👩‍👧‍👦🇳🇿!!!",
        "नमस्ते ภาษาไทย مرحبا",
        "if (a<=b){x_1+=$y|`z`^~;}//\n/",
        "camelCaseHTTPServer's",
        "▁a ▁▁",
    ),
    *(
        "<s> a</s>  b<unk> <|im_start|>user\n<|im_end|>\n",
        "<|endoftext|> <|end|>  x<|eot_id|><|eot_id",
        "a" * 999 + " " * 500,
    ),
)


def llama_peer(stage: Stage) -> Path:
    return stage.compile_with_llama("llama_peer.c", "llama", "ggml")


def model_file(stage: Stage, name: str) -> Path:
    path: Path = stage.options.models / f"{name}.gguf"
    family, mixture = name.rsplit("-", 1)
    if path.exists():
        return path
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(".part")
    if family == "llama3b":
        seeded_gguf.llama_3b(mixture).save(draft)
    elif mixture == "f16":
        fetch = (
            "import sys, huggingface_hub as hub; hub.snapshot_download(sys.argv[1], "
            "local_dir=sys.argv[2], allow_patterns=['*.json', '*.safetensors'])"
        )
        call(sys.executable, "-c", fetch, TRAINED, stage.folder / "trained")
        convert = stage.llama_folder() / "convert_hf_to_gguf.py"
        call(sys.executable, convert, stage.folder / "trained", "--outtype=f16", "--outfile", draft)
    else:
        call(
            llama_peer(stage),
            "quantize",
            model_file(stage, f"{family}-f16"),
            draft,
            FILE_TYPES[mixture],
        )
    return draft.rename(path)


class Job:
    """A model and some tokens, for either program."""

    def __init__(self, stage: Stage, model: Path, tokens: Any) -> None:
        self.stage, self.model, self.count = stage, model, len(tokens)
        self.tokens = stage.new_folder() / "tokens.i32"
        np.asarray(tokens, np.int32).tofile(self.tokens)
        self.irc, self.llama = stage.options.build / "bin/irc-language-worker", llama_peer(stage)
        self.cache = stage.new_folder()

    def settings(self) -> list[str]:
        flags = [flag.removeprefix("--") for flag in shlex.split(self.stage.options.flags)]
        return [f"target={'vulkan' if self.stage.options.gpu else 'cpu'}", *flags]

    def command(
        self, program: Path, mode: str, number: int, settings: Sequence[str], results: Path
    ) -> list[object]:
        own = self.settings() if program == self.irc else []
        return [
            program,
            self.model,
            self.stage.threads,
            mode,
            number,
            self.tokens,
            results / "output_0.f32",
            *own,
            *settings,
        ]

    def start(self, program: Path, mode: str, *settings: str) -> Worker:
        results = self.stage.new_folder()
        name = " ".join(["irc" if program == self.irc else "llama.cpp", *settings])
        command = self.command(program, mode, DECODED, settings, results)
        return self.stage.start(name, command, results, XDG_CACHE_HOME=str(self.cache))

    def logits(self, program: Path, step: int, *settings: str) -> Any:
        results = self.stage.new_folder()
        call(
            "env",
            f"XDG_CACHE_HOME={self.cache}",
            *self.command(program, "logits", step, settings, results),
        )
        return np.fromfile(results / "output_0.f32", np.float32).reshape(self.count, -1)

    def oracle(self) -> Any:
        """llama.cpp on the dequantised weights, with an f32 cache."""
        exact = Job(
            self.stage, self.stage.folder / "exact.gguf", np.fromfile(self.tokens, np.int32)
        )
        call(self.llama, "quantize", self.model, exact.model, FILE_TYPES["f32"])
        return exact.logits(self.llama, self.count, "exact")


def seeded_job(stage: Stage, name: str, count: int) -> Job:
    return Job(
        stage, model_file(stage, name), np.random.default_rng(1).integers(1000, 30000, count)
    )


def check_agreement(irc: Worker, peer: Worker) -> float:
    assert peer.results is not None
    return irc.check([np.fromfile(peer.results / "output_0.f32", np.float32)], ROUNDING)


def speed(name: str, phase: str, prompt: int, target: float, stage: Stage) -> Result:
    job = seeded_job(stage, name, prompt)
    irc = job.start(job.irc, phase)
    peers = [job.start(job.llama, phase, attention) for attention in ("flash", "plain")]
    error = check_agreement(irc, peers[0])
    size = job.model.stat().st_size  # a tied head is read whole for each token
    reads = phase == "decode" and prompt == PROMPT and not stage.options.gpu
    readers = stage.ceilings(size // 4096 * 4096, "read", "read-streams") if reads else []
    alternate([irc, *peers, *readers], Effort(1, 0.1))
    # A sample of a large model takes seconds, so it gets fewer rounds, against the faster peer.
    rounds = stage.options.effort.rounds
    if irc.first_guess_s > LONG_SAMPLE_S:
        rounds = max(rounds // 4, 3)
        peers = [min(peers, key=lambda peer: min(peer.first_guess_s, *peer.times))]
    take_turns([irc, *peers, *readers], rounds - 1)
    tokens = DECODED if phase == "decode" else prompt
    peers.sort(key=lambda peer: statistics.median(peer.times))
    ours = f"{tokens / statistics.median(irc.times):.1f} tokens/s (error {error:.0e})"
    if readers:
        share = (
            DECODED
            * min(statistics.median(reader.times) for reader in readers)
            / statistics.median(irc.times)
        )
        ours += f", {share:.0%} of reading"
    theirs = ", ".join(
        f"{peer.name} {tokens / statistics.median(peer.times):.1f}" for peer in peers
    )
    ratio = Ratio.of(peers[0].times, irc.times)
    return Result(ours, theirs, ratio, f">= {target:g}", ratio.median >= target)


def start_up(name: str, cached: bool, stage: Stage) -> Result:
    """From starting the process to having the first token's logits, with the file in memory."""
    job = seeded_job(stage, name, SHORT_PROMPT)
    seconds: dict[Path, list[float]] = {job.irc: [], job.llama: []}
    for _ in range(4):
        job.cache = job.cache if cached else stage.new_folder()
        workers = []
        for program, times in seconds.items():
            start = time.perf_counter()
            workers.append(job.start(program, "first", *([] if program == job.irc else ["flash"])))
            times.append(time.perf_counter() - start)
            if cached:
                workers[-1].finish()  # irc fills its cache as it ends
            workers[-1].process.kill()
            workers[-1].process.wait()
        check_agreement(*workers)
    ours, theirs = seconds[job.irc][1:], seconds[job.llama][1:]
    ratio, target = Ratio.of(theirs, ours), 1 if cached else 1 / 3
    return Result(
        f"{statistics.median(ours):.2f} s",
        f"llama.cpp {statistics.median(theirs):.2f} s",
        ratio,
        f">= {target:.2f}",
        ratio.median >= target,
    )


def memory(name: str, stage: Stage) -> Result:
    """What a process holds after compiling and a prefill, apart from mapped files."""
    job = seeded_job(stage, name, PROMPT)
    workers = [job.start(job.irc, "first"), job.start(job.llama, "first", "flash")]
    check_agreement(*workers)
    statuses = (Path(f"/proc/{worker.process.pid}/status").read_text() for worker in workers)
    ours, theirs = (int(status.split("RssAnon:")[1].split()[0]) * 1024 for status in statuses)
    report = irc_report(
        stage,
        job.model,
        "--prefill=0",
        f"--context={PROMPT}",
        "--decode=1",
        "--iterations=1",
        "--ceilings=off",
    )
    most = 1.15 * job.model.stat().st_size + report["decode"]["memory_bytes"]["state"]
    held = f"{ours / 1e6:.0f} MB, peak with files {workers[0].peak_bytes() / 1e6:.0f} MB"
    return Result(
        held, f"llama.cpp {theirs / 1e6:.0f} MB", None, f"<= {most / 1e6:.0f} MB", ours <= most
    )


def run_irc(stage: Stage, *arguments: object) -> bytes:
    command = [str(word) for word in (stage.options.build / "bin/irc", *arguments)]
    result = subprocess.run(command, capture_output=True, check=False)
    if result.returncode != 0:
        raise BenchError(result.stderr.decode())
    return result.stdout


def irc_report(stage: Stage, model: Path, *flags: str) -> Any:
    return json.loads(run_irc(stage, model, "--json=-", f"--threads={stage.threads}", *flags))[
        "phases"
    ]


def truth(name: str, stage: Stage) -> Result:
    phases = irc_report(stage, model_file(stage, name), "--budget=30").values()
    texts, met = [], True
    for phase in phases:
        scale = 100 / phase["total_ms"]["trimmed_mean"]
        gap, overhead = (
            f"{scale * phase[f'{key}_ms']:+.2f}% ± {scale * phase['margins_ms'][key]:.2f}"
            for key in ("unattributed", "profiler_overhead")
        )
        probe = scale * phase["probe_ms"]
        texts.append(f"unattributed {gap}, probe {probe:.2f}%, overhead {overhead}")
        met &= abs(scale * phase["unattributed_ms"]) <= 2 and probe < 0.5
    return Result("prefill: {}; decode: {}".format(*texts), "", None, "2%, 0.5%", met)


def divergence(exact: Any, rounded: Any) -> float:
    """The mean Kullback-Leibler divergence, over the tokens."""
    p, q = (
        x - np.logaddexp.reduce(x, axis=1, keepdims=True)
        for x in (exact.astype(float), rounded.astype(float))
    )
    return float((np.exp(p) * (p - q)).sum(axis=1).mean())


def llama_tokens(stage: Stage, model: Path, texts: Sequence[bytes]) -> list[list[int]]:
    paths = [stage.folder / f"text_{number}" for number in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_bytes(text)
    lines = subprocess.check_output([llama_peer(stage), "tokenize", model, *paths]).splitlines()
    return [[int(word) for word in line.split()] for line in lines]


def accuracy(name: str, stage: Stage) -> Result:
    """On prose: exact with f32, and otherwise in one batch, in chunks and token by token."""
    model = model_file(stage, name)
    prose = b" ".join(Path("/usr/share/common-licenses/GPL-3").read_bytes().split()[:600])
    job = Job(stage, model, llama_tokens(stage, model, [prose])[0][:384])
    exact = job.oracle()
    worst = float(np.abs(job.logits(job.irc, 64, "precision=f32") - exact).max())
    ours, theirs = (
        [divergence(exact, job.logits(program, step, *settings)) for step in (job.count, 50, 1)]
        for program, settings in ((job.irc, []), (job.llama, ["flash"]))
    )
    excess = max(a / b for a, b in zip(ours, theirs, strict=True))
    return Result(
        "f32 within {:.1e}; KL {:.5f}, {:.5f}, {:.5f}".format(worst, *ours),
        "llama.cpp {:.5f}, {:.5f}, {:.5f}".format(*theirs),
        None,
        "1e-3, 1.25 times",
        worst <= 1e-3 and excess <= 1.25,
    )


def small_model(name: str, stage: Stage) -> Result:
    model = seeded_gguf.small_models()[name]
    model.save(stage.folder / "model.gguf")
    job = Job(
        stage,
        stage.folder / "model.gguf",
        np.random.default_rng(1).integers(model.vocabulary, size=41),
    )
    exact = job.oracle()
    worst = max(
        float(np.abs(job.logits(job.irc, step, "precision=f32") - exact).max()) for step in (16, 1)
    )
    # llama.cpp looks GELU up in a table of f16, so it is no exact oracle for Gemma.
    most = 5e-3 if model.architecture == "gemma3" else 1e-3
    return Result(f"f32 within {worst:.1e}", "", None, f"<= {most:g}", worst <= most)


@cache
def tokenizer_texts() -> list[bytes]:
    """The awkward ones, and seeded mixtures of their parts."""
    random = np.random.default_rng(1)
    source = "".join(AWKWARD_TEXTS[:-1])
    mixtures = [
        "".join(source[at : at + 3] for at in random.integers(len(source), size=400))
        for _ in range(8)
    ]
    return [text.encode() for text in (*AWKWARD_TEXTS, *mixtures)] + [b"caf\xe9 \xff\xe6\x97 x"]


def tokenizer(name: str, stage: Stage) -> Result:
    folder = stage.llama_folder() / "models"
    name, _, rule = name.partition("+")
    model = model_file(stage, name) if "135" in name else folder / f"ggml-vocab-{name}.gguf"
    if rule:  # the source has no vocabulary for it, so another's is given that rule
        old, new = (
            seeded_gguf.encode("tokenizer.ggml.pre")[1]
            + b"\x08\0\0\0"
            + seeded_gguf.encode(word)[1]
            for word in (name, rule)
        )
        contents = model.read_bytes()
        assert old in contents
        model = stage.folder / "vocabulary.gguf"
        model.write_bytes(contents.replace(old, new))
    own = (folder / "ggml-vocab-gpt-2.gguf.inp").read_bytes().split(b"\n__ggml_vocab_test__\n")
    texts = [*tokenizer_texts(), *own]
    wanted = llama_tokens(stage, model, texts)
    wrong = [
        text
        for number, text in enumerate(texts)
        if json.loads(
            run_irc(stage, model, "--tokenize", "--prompt-file", stage.folder / f"text_{number}")
        )
        != wanted[number]
    ]
    first = f", such as {wrong[0][:40]!r}" if wrong else ""
    return Result(f"{len(wrong)} of {len(texts)} texts differ{first}", "", None, "0", not wrong)


def language_rows(gpu: bool) -> Iterator[Row]:
    def row(name: str, measure: Any, *arguments: object) -> Row:
        return Row(name, partial(measure, *arguments), optional=True)

    headline = {"prefill": 1.5, "decode": 1.75} if gpu else {"prefill": 2, "decode": 1.35}
    for name in (*(f"llama3b-{mixture}" for mixture in MIXTURES), "smol135-q4_0"):
        for phase, target in headline.items():
            yield row(
                f"language/{name}/{phase}",
                speed,
                name,
                phase,
                PROMPT,
                target if name == "llama3b-q4_0" else 1.2,
            )
    for name in ("llama3b-q4_0", "smol135-q4_0"):
        yield row(f"language/{name}/decode-deep", speed, name, "decode", DEEP, 1.2)
        yield row(f"language/{name}/start", start_up, name, False)
        yield row(f"language/{name}/start-cached", start_up, name, True)
        if not gpu:
            yield row(f"language/{name}/memory", memory, name)
            yield row(f"language/{name}/report", truth, name)
    for mixture in MIXTURES:
        yield row(f"accuracy/smol135-{mixture}", accuracy, f"smol135-{mixture}")
    for name in seeded_gguf.small_models():
        yield row(f"small/{name}", small_model, name)
    for name in (
        "smol135-q4_0",
        "llama-spm",
        "phi-3",
        "llama-bpe",
        "qwen2",
        "gpt-2",
        "falcon",
        "deepseek-coder",
        "starcoder",
        "refact",
        "command-r",
        "mpt",
        "gpt-neox",
        "baichuan",
        *(f"llama-bpe+{rule}" for rule in ("tekken", "gpt-4o", "smaug-bpe")),
    ):
        yield row(f"tokenizer/{name}", tokenizer, name)
