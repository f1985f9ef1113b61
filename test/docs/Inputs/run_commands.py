"""Runs the documentation's commands. Usage: run_commands.py ROOT SCRATCH SHIMS

A `sh` block that names a file in docs/examples is run as it stands, with the shims first on PATH.
The other blocks need the reader's own files, so only the flags of their irc commands are checked.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

root, scratch, shims = map(Path, sys.argv[1:])
BLOCK = re.compile(r"^ *```sh\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^ *(?:\$ )?(?:build/bin/)?(irc(?:-run)? [^|<>&;\n]*)", re.MULTILINE)


def fresh_checkout(page):
    """The blocks of one page share a folder, in which they see what earlier ones wrote."""
    folder = scratch / page.relative_to(root)
    shutil.copytree(root / "docs/examples", folder / "docs/examples")
    (folder / "build").mkdir()
    (folder / "build/bin").symlink_to(shims)
    return folder


def succeeds(page, script, folder):
    environment = {
        **os.environ,
        "IRC": shutil.which("irc"),
        "PATH": f"{shims}:{os.environ['PATH']}",
    }
    command = ["bash", "-e", "-o", "pipefail", "-c", script]
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if result.returncode != 0:
        print(f"{page}: status {result.returncode} from\n{script}\n{result.stderr}")
    return result.returncode == 0


shutil.rmtree(scratch, ignore_errors=True)
ran, checked = [], []
for page in [*root.glob("README.md"), *sorted(root.glob("docs/**/*.md"))]:
    folder = fresh_checkout(page)
    for block in BLOCK.findall(page.read_text()):
        if "docs/examples/" in block and "irc " in block and "tools/dev" not in block:
            ran.append(succeeds(page, block, folder))
            continue
        for command in COMMAND.findall(block.replace("\\\n", " ")):
            words = shlex.split(command, comments=True)
            checked.append(succeeds(page, shlex.join([*words, "--help"]), folder))
print(f"ran {len(ran)} blocks, and checked the flags of {len(checked)} more commands")
sys.exit(0 if ran and checked and all(ran + checked) else 1)
