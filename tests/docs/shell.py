"""Carries out the commands in the manual's `sh` blocks. Each meets one of these rules, or fails.

    tinynin ..., python SCRIPT      run in this process, cut short as in test_code_blocks.py
    the scripts in FLAGS_ONLY       take minutes or hours, so they stop once their flags are parsed
    pip install                     not run; each extra and package must be in pyproject.toml
    the programs in TOOLS           not run; each path into the repository must exist

A block is plain commands, one to a line or joined by &&. There are no loops, pipes or redirections.
"""

import argparse
import re
import runpy
import shlex
import sys
import tomllib
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

from manual import ROOT, read
from PIL import Image, ImageDraw

from tinynin import cli

FLAGS_ONLY = ("examples/benchmark.py", "examples/*_sweep.py", "examples/experiments/*.py")
TOOLS = {"pytest", "ruff", "mypy", "sphinx-build", "venv", "git", "cd", "source", "."}


class FlagsParsed(BaseException):
    """Stops a script whose flags are good."""


def commands(code):
    """The words of each command, without comments or leading VARIABLE=value settings."""
    for line in code.replace("\\\n", " ").splitlines():
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        words = []
        for word in [*lexer, "&&"]:
            if word == "&&":
                yield from [words] if words else []
                words = []
            elif words or not re.match(r"[A-Z_]+=", word):
                assert word.strip("();<>|&"), f"no rule for {word!r} in: {line}"
                words.append(word)


def carry_out(words):
    program, *arguments = words
    program = program.removeprefix(".venv/bin/")
    if program in ("python", "python3") and arguments[0] == "-m":
        program, *arguments = arguments[1:]
    try:
        if program == "tinynin":
            run_tinynin(arguments)
        elif program in ("python", "python3"):
            run_script(*arguments)
        elif program == "pip" and arguments[0] == "install":
            check_install(arguments[1:])
        else:
            assert program in TOOLS, f"no rule for {program!r}: see tests/docs/shell.py"
            check_paths(arguments)
    except SystemExit as stop:
        assert not stop.code, f"exit code {stop.code} from: {shlex.join(words)}"


def run_tinynin(arguments):
    if arguments[0] == "predict":  # the reader's own pictures
        for before, word in pairwise(arguments):
            if before != "--plot" and re.fullmatch(r"[\w-]+\.(png|jpe?g)", word):
                draw_a_seven(word)
    cli.main(arguments)


def draw_a_seven(path):
    photo = Image.new("RGB", (120, 90), "white")
    ImageDraw.Draw(photo).line([(40, 20), (80, 20), (55, 70)], fill="black", width=4)
    photo.save(path)


def run_script(script, *arguments):
    path, parse = ROOT / script, argparse.ArgumentParser.parse_args

    def parse_and_stop(*given):
        parse(*given)
        raise FlagsParsed

    assert path.is_file(), f"there is no script {script}"
    stops = any(Path(script).match(pattern) for pattern in FLAGS_ONLY)
    imported = set(sys.modules)
    with (
        patch.object(sys, "argv", [str(path), *arguments]),
        patch.object(sys, "path", [str(path.parent), *sys.path]),
        patch.object(argparse.ArgumentParser, "parse_args", parse_and_stop if stops else parse),
        suppress(FlagsParsed),
    ):
        runpy.run_path(str(path), run_name="__main__")
    # The script's own modules may hold the shortened `train`, which later tests must not get.
    for name in {file.stem for file in path.parent.glob("*.py")} - imported:
        sys.modules.pop(name, None)


def check_install(arguments):
    extras = tomllib.loads(read(ROOT / "pyproject.toml"))["project"]["optional-dependencies"]
    packages = {re.match(r"[\w-]+", each)[0] for listed in extras.values() for each in listed}
    for word in arguments:
        if ours := re.fullmatch(r"\.(?:\[(.*)\])?", word):
            assert set(re.findall(r"[\w-]+", ours[1] or "")) <= set(extras), f"no extra in {word}"
        else:
            assert word in {"-e", *packages}, f"{word} is not among the project's dependencies"


def check_paths(arguments):
    for word in arguments:
        if word.startswith(("tinynin/", "tests/", "examples/", "docs/")) and "_build" not in word:
            assert (ROOT / word.partition("::")[0]).exists(), f"there is no {word}"
