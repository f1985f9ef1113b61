"""Timing programs against each other on a machine whose speed drifts.

Each program is a worker process that stays loaded; workers/serve.h has the protocol. They take
short turns, in an order that rotates, and all but one are stopped, so that none spins on a core.
"""

import os
import signal
import statistics
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

SHORTEST_SAMPLE_S = 0.005
LONG_SAMPLE_S = 0.5  # past this, waking threads and refilling caches need no run of their own


class BenchError(Exception):
    """A row cannot be measured."""


@dataclass(frozen=True)
class Effort:
    rounds: int
    turn_s: float


def relative_error(got: Any, want: Any) -> float:
    if np.array_equal(got, want):
        return 0.0
    wide = np.asarray(want, np.float64)
    return float(np.linalg.norm(got - wide) / np.linalg.norm(wide))


class Worker:
    """A running program, which has written its outputs in `results` by the time it is ready."""

    def __init__(
        self, name: str, command: Sequence[object], results: Path | None, **environment: str
    ) -> None:
        self.name = name
        self.results = results
        self.facts: dict[str, float] = {}
        self.times: list[float] = []  # seconds a run, one for each round
        self.runs = 1
        self.samples = 1
        self.first_guess_s = 0.0  # a run, before the rounds
        self.process = subprocess.Popen(
            [str(word) for word in command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, **environment},
        )

    def read_line(self) -> str:
        assert self.process.stdout is not None
        line: str = self.process.stdout.readline()
        if not line:
            raise BenchError(f"{self.name} ended with status {self.process.wait()}")
        return line.strip()

    def wait_until_ready(self) -> None:
        while (line := self.read_line()) != "ready":
            name, value = line.split()
            self.facts[name] = float(value)
        self.process.send_signal(signal.SIGSTOP)

    def sample(self, samples: int) -> list[float]:
        assert self.process.stdin is not None
        self.process.send_signal(signal.SIGCONT)
        print(samples, self.runs, file=self.process.stdin, flush=True)
        times = [int(word) * 1e-9 / self.runs for word in self.read_line().split()]
        self.process.send_signal(signal.SIGSTOP)
        return times

    def thread_times(self) -> dict[int, int]:
        tasks = Path(f"/proc/{self.process.pid}/task").iterdir()
        return {int(task.name): int((task / "schedstat").read_text().split()[0]) for task in tasks}

    def pin_threads(self) -> None:
        """Gives each busy thread a CPU of its own, since Linux may leave two sharing one."""
        before = self.thread_times()
        self.sample(1 if self.first_guess_s > LONG_SAMPLE_S else 4)
        spent = {thread: ns - before.get(thread, 0) for thread, ns in self.thread_times().items()}
        busy = sorted(thread for thread, ns in spent.items() if 5 * ns > max(spent.values()))
        cpus = sorted(os.sched_getaffinity(0))
        pinned = any(len(os.sched_getaffinity(thread)) < len(cpus) for thread in busy)
        if 1 < len(busy) <= len(cpus) and not pinned:
            for thread, cpu in zip(busy, cpus, strict=False):
                os.sched_setaffinity(thread, {cpu})

    def calibrate(self, effort: Effort) -> None:
        if (seconds := self.sample(1)[0]) <= LONG_SAMPLE_S:
            while (seconds := min(self.sample(2)) * self.runs) < SHORTEST_SAMPLE_S:
                self.runs *= min(100, int(1.5 * SHORTEST_SAMPLE_S / max(seconds, 1e-9)) + 1)
        self.first_guess_s = seconds / self.runs
        self.samples = max(1, round(effort.turn_s / seconds))
        self.pin_threads()

    def take_turn(self) -> None:
        # The first sample wakes the threads and refills the caches.
        spare = 0 if self.first_guess_s > LONG_SAMPLE_S else 1
        self.times.append(statistics.median(self.sample(spare + self.samples)[spare:]))

    def status(self, field: str) -> int:
        text = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(text.split(f"{field}:")[1].split()[0])

    def peak_bytes(self) -> int:
        return self.status("VmHWM") * 1024

    def resident_bytes(self) -> int:
        return self.status("VmRSS") * 1024

    def check(self, expected: Sequence[Any], tolerance: float) -> float:
        """Returns the largest relative error (2-norm) of an output, which must be in tolerance."""
        assert self.results is not None
        worst = 0.0
        for position, want in enumerate(expected):
            path = self.results / f"output_{position}.npy"
            if path.exists():
                got = np.load(path)
            else:
                got = np.fromfile(path.with_suffix(".f32"), np.float32).reshape(want.shape)
            if got.shape != want.shape:
                raise BenchError(f"{self.name} gave the shape {got.shape}, not {want.shape}")
            error = relative_error(got, want)
            if not error <= tolerance:
                raise BenchError(f"{self.name}'s output {position} is wrong by {error:.2g}")
            worst = max(worst, error)
        return worst

    def finish(self) -> None:
        """Lets it end by itself, with whatever it does last."""
        self.process.send_signal(signal.SIGCONT)
        assert self.process.stdin is not None
        self.process.stdin.close()
        self.process.stdin = None
        self.process.wait()

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()


def alternate(workers: Sequence[Worker], effort: Effort) -> None:
    for worker in workers:
        worker.calibrate(effort)
    take_turns(workers, effort.rounds)


def take_turns(workers: Sequence[Worker], rounds: int) -> None:
    for first in range(rounds):
        for offset in range(len(workers)):
            workers[(first + offset) % len(workers)].take_turn()


@dataclass(frozen=True)
class Ratio:
    """The median of the rounds' ratios, and their quartiles."""

    low: float
    median: float
    high: float

    @staticmethod
    def of(above: Sequence[float], below: Sequence[float]) -> "Ratio":
        ratios = [a / b for a, b in zip(above, below, strict=True)]
        return Ratio(*statistics.quantiles(ratios, n=4, method="inclusive"))

    def __str__(self) -> str:
        return f"{self.median:.2f} ({self.low:.2f} to {self.high:.2f})"
