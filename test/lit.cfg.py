"""lit set-up. RUN lines are bash, with irc, FileCheck, not, split-file and exits on PATH."""

import os
import shutil
import sys

import lit.formats

config.name = "irc"
config.test_format = lit.formats.ShTest(execute_external=True)
config.suffixes = [".ir", ".test"]
config.excludes = ["programs", "Inputs", "corpus"]
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = os.path.join(config.build_folder, "test")

config.environment["PATH"] = os.pathsep.join(
    [
        os.path.join(config.build_folder, "bin"),
        config.test_exec_root,
        os.path.join(config.test_source_root, "bin"),
        config.llvm_tools,
        config.environment["PATH"],
    ]
)
config.environment["XDG_CACHE_HOME"] = os.path.join(config.test_exec_root, "cache")
config.environment.update(
    {name: value for name, value in os.environ.items() if name.startswith(("VK_", "LP_", "LSAN_"))}
)

config.substitutions += [
    ("%python", sys.executable),
    ("%root", os.path.dirname(config.test_source_root)),
    ("%build", config.build_folder),
]
if config.sanitizers:
    config.available_features.add("sanitizers")
# The page is the same in every build, so a sanitized one does not wait for a browser.
if shutil.which("chromium") and not config.sanitizers:
    config.available_features.add("chromium")
