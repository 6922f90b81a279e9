"""The site builds without a warning, and what it links to is in it."""

import re
import subprocess
import sys

import pytest
from manual import DOCS, read


def test_the_site_builds_and_is_whole(tmp_path):
    for module in ("sphinx", "myst_parser", "furo", "sphinxcontrib.mermaid"):
        pytest.importorskip(module, reason="needs the docs extra")
    command = [sys.executable, "-m", "sphinx", "-W", "-q", DOCS, tmp_path]
    build = subprocess.run(command, capture_output=True, encoding="utf-8", errors="replace")
    assert build.returncode == 0, build.stderr

    for page in tmp_path.rglob("*.html"):
        if "_static" not in page.parts:
            targets = set(re.findall(r'(?:href|src)="([^"#?:]+)[#?"]', read(page)))
            assert [each for each in targets if not (page.parent / each).exists()] == [], page

    autograd = read(tmp_path / "learn" / "autograd.html")
    assert 'class="mermaid"' in autograd and 'class="math' in autograd
    assert 'href="../source/tinynin/autograd.py.html"' in autograd
    assert "backpropagate" in read(tmp_path / "source" / "tinynin" / "autograd.py.html")
    assert 'id="tinynin.functional.conv2d"' in read(tmp_path / "reference" / "api.html")
