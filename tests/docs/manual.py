"""The pages of the manual, taken apart into prose, code blocks, headings and links."""

import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]
DOCS = ROOT / "docs"
PAGES = sorted(
    page
    for page in [*ROOT.glob("*.md"), *DOCS.rglob("*.md")]
    if page.name in ("README.md", "CHANGELOG.md") or DOCS in page.parents
    if "_build" not in page.parts
)
FENCE = re.compile(r"^( *)(`{3,}|~{3,}) *(\S*).*\n((?s:.*?))^ *\2 *$", re.MULTILINE)


class Block(NamedTuple):
    language: str
    code: str
    line: int  # of the opening fence


def name(page):
    return page.relative_to(ROOT).as_posix()


def read(page):
    return page.read_text(encoding="utf-8")


def blocks(page, *languages):
    """The page's fenced blocks in these languages, or all of them."""
    text, found = read(page), []
    for fence in FENCE.finditer(text):
        indent, _, language, code = fence.groups()
        if not languages or language in languages:
            code = re.sub(f"(?m)^{indent}", "", code)
            found.append(Block(language, code, text.count("\n", 0, fence.start()) + 1))
    return found


def prose(page):
    """The page without its fenced blocks and inline code."""
    return re.sub(r"`[^`]*`", "code", FENCE.sub("", read(page)))


def headings(page):
    return re.findall(r"(?m)^#+ (.*)", FENCE.sub("", read(page)))


def anchors(page):
    """The names that GitHub gives to the headings."""
    counts = Counter(
        re.sub(r"[^\w\- ]", "", re.sub(r"\]\(.*?\)", "", heading).lower()).replace(" ", "-")
        for heading in headings(page)
    )
    return {f"{slug}-{n}" if n else slug for slug, count in counts.items() for n in range(count)}


def links(page):
    """Where the page's links and images point, leaving out the web."""
    patterns = r"\]\(([^)\s]+)", r"(?m)^\[[^\]^]+\]: +(\S+)", r'\b(?:src|href)="([^"]+)"'
    targets = [target for pattern in patterns for target in re.findall(pattern, prose(page))]
    return [target for target in targets if not re.match(r"https?:|mailto:", target)]


def broken_links(page):
    broken = []
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = (page.parent / path).resolve() if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    return broken


def contents():
    """The pages that the site's tables of contents list, in order."""
    trees = blocks(DOCS / "index.md", "{toctree}")
    entries = [line for tree in trees for line in tree.code.splitlines() if line and line[0] != ":"]
    return [page for entry in entries for page in PAGES if name(page) == f"docs/{entry}.md"]


def run_python(page, block, namespace):
    """Run a block, so that a traceback shows the page's own lines."""
    exec(compile("\n" * block.line + block.code, str(page), "exec"), namespace)
