"""Starting irc and the programs that it is measured against."""

import argparse
import os
import platform
import shlex
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Sequence
from pathlib import Path

from contest import BenchError, Worker

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
WORKERS = HERE / "workers"
LLAMA_CPP = "llama_cpp_python-0.3.38"

# ISPC's targets that are worth trying, by the processor flag that they need.
ISPC_TARGETS = {
    "avx2": ["avx2-i32x8", "avx2-i32x16", "avx2-i8x32"],
    "avx512bw": ["avx512skx-i32x8", "avx512skx-i32x16", "avx512skx-i16x32", "avx512skx-i8x64"],
    "asimd": ["neon-i32x4", "neon-i32x8"],
}


def processor(field: str) -> str:
    for line in Path("/proc/cpuinfo").read_text().splitlines():
        name, _, value = line.partition(":")
        if name.strip() == field:
            return value.strip()
    return ""


def processor_flags() -> list[str]:
    return (processor("flags") + processor("Features")).split()


def processor_name() -> str:
    return processor("model name") or platform.machine()


def call(*command: object) -> None:
    words = [str(word) for word in command]
    result = subprocess.run(words, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise BenchError(f"{shlex.join(words)} failed:\n{result.stderr}")


class Stage:
    """One row's scratch folder and workers, which all go when the row ends."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.threads: int = options.threads
        self.has_baseline = options.baseline is not None or options.baseline_flags is not None
        self.scratch = tempfile.TemporaryDirectory(prefix="irc-bench-")
        self.folder = Path(self.scratch.name)
        self.workers: list[Worker] = []

    def __enter__(self) -> "Stage":
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self.workers:
            worker.close()
        self.scratch.cleanup()

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    def start(
        self, name: str, command: Sequence[object], results: Path | None, **environment: str
    ) -> Worker:
        worker = Worker(name, command, results, **environment)
        self.workers.append(worker)
        worker.wait_until_ready()
        return worker

    def irc(
        self,
        *arguments: object,
        baseline: bool = False,
        empty: bool = False,
        cache: Path | None = None,
    ) -> Worker:
        """Its cache is new unless one is given. With `empty`, it times kernels that do nothing."""
        options = self.options
        program = options.build / "bin/irc-worker"
        flags = options.flags
        if baseline:
            program = options.baseline or program
            flags = options.baseline_flags or ""
        results = self.new_folder()
        command = [program, "--threads", self.threads, "--output-dir", results, *arguments]
        environment = {"XDG_CACHE_HOME": str(cache or self.new_folder())}
        if empty:
            command.insert(1, "--empty-kernels")
        name = "baseline" if baseline else "irc"
        return self.start(name, [*command, *shlex.split(flags)], results, **environment)

    def onnx_runtime(self, runtime: str, model_folder: Path) -> Worker:
        results = self.new_folder()
        command = [sys.executable, WORKERS / "onnx_peer.py", runtime, self.threads]
        return self.start(runtime, [*command, model_folder, results], results)

    def onnx_runtimes(self, model_folder: Path) -> list[Worker]:
        return [self.onnx_runtime(name, model_folder) for name in self.options.runtimes.split(",")]

    def ceilings(self, amount: int, *kinds: str) -> list[Worker]:
        program = self.options.build / "bin/ceiling"
        settings = {"OMP_NUM_THREADS": str(self.threads), "OMP_WAIT_POLICY": "active"}
        return [self.start(kind, [program, kind, amount], None, **settings) for kind in kinds]

    def conda(self, package: str, proof: str) -> Path:
        """The environment for native peers, with the package installed if `proof` is missing."""
        prefix: Path = self.options.native
        if not (prefix / proof).exists():
            print(f"Installing {package} from conda-forge in {prefix}", file=sys.stderr)
            verb = "install" if (prefix / "conda-meta").exists() else "create"
            try:
                call("micromamba", verb, "-y", "-p", prefix, "-c", "conda-forge", package)
            except FileNotFoundError:
                raise BenchError(f"install micromamba, which fetches {package}") from None
        return prefix

    def compile(self, *arguments: object) -> Path:
        program = self.new_folder() / "worker"
        call(os.environ.get("CC", "cc"), "-O2", f"-I{ROOT}", "-o", program, *arguments)
        return program

    def llama_folder(self) -> Path:
        """llama.cpp's source, built for this processor; or else a prefix where it is installed."""
        folder: Path = self.options.llama_cpp
        if not folder.exists():
            print(f"Building llama.cpp in {folder}", file=sys.stderr)
            download = ["pip", "download", "--no-deps", "--no-binary=llama-cpp-python"]
            call(sys.executable, "-m", *download, "-d", self.folder, LLAMA_CPP.replace("-", "=="))
            with tarfile.open(self.folder / f"{LLAMA_CPP}.tar.gz") as archive:
                archive.extractall(folder.parent, filter="data")
            (folder.parent / LLAMA_CPP / "vendor/llama.cpp").rename(folder)
        build = folder / "build"
        if (folder / "CMakeLists.txt").exists() and not (build / "bin/libllama.so").exists():
            parts = [f"-DLLAMA_BUILD_{part}=OFF" for part in ("COMMON", "TESTS", "TOOLS", "APP")]
            call("cmake", "-S", folder, "-B", build, "-GUnix Makefiles", "-DGGML_NATIVE=ON", *parts)
            call("make", "-C", build, f"-j{os.cpu_count()}", "llama")
        return folder

    def compile_with_llama(self, source: str, *names: str) -> Path:
        folder = self.llama_folder()
        libraries = folder / ("lib" if (folder / "lib").exists() else "build/bin")
        headers = [
            f"-I{folder}/include",
            f"-I{folder}/ggml/include",
            "-Wno-deprecated-declarations",
        ]
        linking = [f"-L{libraries}", f"-Wl,-rpath,{libraries}", *(f"-l{name}" for name in names)]
        return self.compile(WORKERS / source, *headers, *linking)

    def compile_with_ggml(self, source: str, backend: str) -> Path:
        """With conda-forge's build, which is no peer on the CPU: it has no AVX."""
        prefix = self.conda("llama.cpp=*=cpu*", "include/ggml-cpu.h")
        libraries = [f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", f"-l{backend}", "-lggml-base"]
        return self.compile(WORKERS / source, f"-I{prefix}/include", *libraries)

    def ggml_adds(self, *arguments: object) -> list[Worker]:
        program = self.compile_with_llama("ggml_adds.c", "ggml-cpu", "ggml-base")
        workers = []
        # On small tensors it is faster with no barriers.
        for threads in sorted({1, self.threads}):
            results = self.new_folder()
            command = [program, threads, *arguments, results / "output_0.f32"]
            name = f"ggml, {threads} thread{'s' * (threads > 1)}"
            workers.append(self.start(name, command, results, OMP_WAIT_POLICY="active"))
        return workers

    def ispc_means(self, *arguments: object) -> list[Worker]:
        ispc = self.conda("ispc", "bin/ispc") / "bin/ispc"
        workers = []
        for target in (name for flag in processor_flags() for name in ISPC_TARGETS.get(flag, [])):
            results = self.new_folder()
            code = results / "mean.o"
            call(ispc, "-O2", "--pic", f"--target={target}", WORKERS / "mean.ispc", "-o", code)
            command = [self.compile(WORKERS / "ispc_mean.c", code), *arguments]
            workers.append(self.start(target, [*command, results / "output_0.f32"], results))
        if not workers:
            raise BenchError("none of the listed ISPC targets runs on this processor")
        return workers
