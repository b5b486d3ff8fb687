"""Running the examples of a manual, in this process."""

import os
import re
import shlex
import subprocess
import textwrap
from glob import glob
from importlib import import_module


def examples(text):
    """The language and code of each block that is not marked ``:class: sketch``."""
    pattern = r"^( *)\.\. code-block:: (bash|python)\n\n((?:(?:\1 {3}.*)?\n)+)"
    return [(kind, textwrap.dedent(body)) for _, kind, body in re.findall(pattern, text, re.M)]


def run_examples(blocks, monkeypatch):
    """In order, in the current folder, with one namespace for all the Python."""
    namespace = {}
    for kind, code in blocks:
        print(code)  # So that a failure shows which example it was.
        if kind == "python":
            exec(code, namespace)
        else:
            for line in code.replace("\\\n", " ").splitlines():
                _run_line(line, monkeypatch)


def _run_line(line, monkeypatch):
    name, *words = shlex.split(os.path.expandvars(line), comments=True) or [""]
    if assigned := re.match(r"(?:export )?(\w+)=", line):
        monkeypatch.setenv(assigned[1], _in_bash(f'{line}\nprintf %s "${assigned[1]}"'))
    elif name.startswith("desi_lae_"):
        script = import_module(f"desi_lae_afterburner.scripts.{name.removeprefix('desi_lae_')}")
        options = [
            path for word in words for path in ("*" in word and sorted(glob(word))) or [word]
        ]
        assert script.main(options) == 0
    elif name:
        _in_bash(line)


def _in_bash(script):
    return subprocess.check_output(["bash", "-ec", script], text=True, timeout=120)
