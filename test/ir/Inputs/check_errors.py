"""Checks irc's whole diagnostic for each bad instruction in a table.

A case is a line that starts with two spaces, then a line with a caret and the message. The
instruction is put in a function whose parameters are given on the command line.
"""

import pathlib
import re
import subprocess
import sys

table, parameters = sys.argv[1:]
cases = re.findall(r"^(  .*)\n( *\^) (.*)$", pathlib.Path(table).read_text("utf-8"), re.MULTILINE)
assert len(cases) == pathlib.Path(table).read_text("utf-8").count(" ^ ") > 0
failures = 0
for line, caret, message in cases:
    program = f"func main({parameters}) {{\n{line}\n  return\n}}\n"
    run = subprocess.run(
        ["irc", "--emit", "ir", "-"],
        input=program,
        capture_output=True,
        encoding="utf-8",
        check=False,
    )
    wanted = f"<stdin>:2:{len(caret)}: error: {message}\n{line}\n{caret}\n"
    if (run.returncode, run.stdout, run.stderr) != (2, "", wanted):
        print(f"wanted status 2 and\n{wanted}found status {run.returncode} and\n{run.stderr}")
        failures += 1
sys.exit(failures > 0)
