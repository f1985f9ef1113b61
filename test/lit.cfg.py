"""lit set-up. RUN lines are bash, with irc, FileCheck, not, split-file and exits on PATH."""

import os
import shutil
import sys

import lit.formats

config.name = "irc"
config.test_format = lit.formats.ShTest(execute_external=True)
config.suffixes = [".ir", ".test"]
config.excludes = ["programs", "Inputs", "corpus"]
tests = os.path.dirname(__file__)
built = os.path.join(config.build_folder, "test")
# bin/lit-file gives these for a test that lies anywhere.
config.test_source_root = lit_config.params.get("source", tests)
config.test_exec_root = lit_config.params.get("output", built)

config.environment["PATH"] = os.pathsep.join(
    [
        os.path.join(config.build_folder, "bin"),
        built,
        os.path.join(tests, "bin"),
        config.llvm_tools,
        config.environment["PATH"],
    ]
)
config.environment["XDG_CACHE_HOME"] = os.path.join(built, "cache")
config.environment.update(
    {
        name: value
        for name, value in os.environ.items()
        if name.startswith(("VK_", "LP_", "MESA_", "ASAN_", "LSAN_"))
    }
)

config.substitutions += [
    ("%python", sys.executable),
    ("%root", os.path.dirname(tests)),
    ("%build", config.build_folder),
]
if config.sanitizers:
    config.available_features.add("sanitizers")
# The page is the same in every build, so a sanitized one does not wait for a browser.
if shutil.which("chromium") and not config.sanitizers:
    config.available_features.add("chromium")
