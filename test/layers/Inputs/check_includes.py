"""Checks the sources under a root against the order of the folders in the architecture's table."""

import re
import sys
from pathlib import Path

table, root = Path(sys.argv[1]).read_text(), Path(sys.argv[2])
folders = re.findall(r"^\| `((?:runtime|ir|passes|targets|tools)[\w/]*)` \|", table, re.M)
# A row for one of these speaks for its subfolders too.
whole = {"ir", "tools", "targets/driver", "runtime/include", "targets/include"}


def position(path):
    for folder in Path(path).parents:
        if str(folder) in folders and (folder == Path(path).parent or str(folder) in whole):
            return folders.index(str(folder))
    return None


def shares_with_subfolders(header):
    """A description, such as cpu/machine.h, that the folders below it all need."""
    return header in ("targets/cpu/machine.h", "passes/pass.h")


faults = []
for top in ("runtime", "ir", "passes", "targets", "tools"):
    for file in sorted((root / top).rglob("*.[ch]")):
        name = str(file.relative_to(root))
        own = position(name)
        if own is None:
            faults.append(f"{name} is in no folder of the table")
            continue
        for header in re.findall(r'^#include "([^"]+)"', file.read_text(), re.M):
            inside = shares_with_subfolders(header) and Path(header).parent in Path(name).parents
            if (position(header) or 0) > own and not inside:
                faults.append(f"{name} includes {header}, which is in a later folder")
print("\n".join(faults))
sys.exit(1 if faults else 0)
