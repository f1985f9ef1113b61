"""Checks docs/ir.md and test/programs against the op table."""

import pathlib
import re
import subprocess
import sys

root = pathlib.Path(sys.argv[1])
TYPES = {"ANY": "any", "NUMBER": "number", "FLOAT": "float", "INTEGER": "integer", "BITS": "bits"}
ROW = r'^IRC_OP\(\w+, +"(\w+)", +(\d+), (\w+), +([^,]+), +(\w+), +"(.*)", \w+\)$'
table = (root / "ir/ops.def").read_text("utf-8")
rows = re.findall(ROW, table, re.MULTILINE)
assert len(rows) == table.count("\nIRC_OP(")
rows = [row for row in rows if not re.search("INTERNAL|LOWERED", row[3])]


def spell_attribute(column):
    name, default = re.fullmatch(r"(\w+):\w+(=.*)?", column).groups("")
    return f"[{name}]" if default == "=" else name + default


def count_operands(cell):
    """From a list such as `x, w, [bias]` or `x, ...`."""
    names = [name for name in cell.split(", ") if name]
    fewest = sum(name[0].isalpha() for name in names)
    return str(fewest), "MANY" if "..." in names else str(len(names))


def check_reference():
    text = (root / "docs/ir.md").read_text("utf-8").split("\n## Ops\n")[1].split("\n## ")[0]
    documented = {}
    for line in re.findall(r"^\| `.*", text, re.MULTILINE):
        names, operands, types, attributes = (cell.strip() for cell in line.split("|")[1:5])
        for name in re.findall("`(.*?)`", names):
            documented[name] = (count_operands(operands), types, re.findall("`(.*?)`", attributes))
    for name, fewest, most, _, types, attributes in rows:
        wanted = ((fewest, most), TYPES[types], [spell_attribute(a) for a in attributes.split()])
        assert documented.pop(name, None) == wanted, f"docs/ir.md should give {name} {wanted}"
    assert not documented, f"docs/ir.md lists ops that do not exist: {list(documented)}"


def check_programs():
    """A check of a value that was folded to a constant would test no target."""
    written, compiled = set(), set()
    for program in (root / "test/programs").glob("*.ir"):
        written |= set(re.findall(r"^[^#]*?(\w+)\(", program.read_text("utf-8"), re.MULTILINE))
        command = ["irc", "--passes", "default", "--emit", "ir", program]
        lowered = subprocess.run(command, capture_output=True, encoding="utf-8", check=True).stdout
        compiled |= set(re.findall(r"= (\w+)\(", lowered))
        main = lowered.split("func main(")[1]
        constants = set(re.findall(r"(%\w+): \S[^=]* = (?:const|random)\(", main))
        folded = constants & set(re.findall(r"expect\((%\w+),", main))
        assert not folded, f"{program.name} checks constants: {folded}"
    for name, _, _, traits, _, _ in rows:
        # These two need files and inputs, so weights.test and cli/inputs.test have them.
        assert name in written | {"load", "assume"}, f"no program in test/programs uses {name}"
        is_primitive = re.search("POINTWISE|VIEW|REDUCTION|CONTRACTION|SEQUENTIAL", traits)
        assert name in compiled or not is_primitive, f"{name} reaches no kernel"


check_reference()
check_programs()
