"""Checks that each relative link in the documentation has its file and heading. Usage: ROOT"""

import re
import sys
from pathlib import Path

root = Path(sys.argv[1])


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def resolves(page, link):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    found = target.exists() and (not anchor or anchor in anchors(target))
    if not found:
        print(f"{page}: broken link to {link}")
    return found


pages = [root / "README.md", *root.glob("docs/**/*.md"), *root.glob("tools/**/*.md")]
results = [
    resolves(page, link)
    for page in pages
    for link in re.findall(r"\]\(([^):]+)\)", page.read_text())
]
sys.exit(0 if results and all(results) else 1)
