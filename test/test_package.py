"""The package as users meet it: its commands, its docs' examples, and its wheel."""

import os
import re
import shutil
import sys
import textwrap
from importlib import import_module
from pathlib import Path

import pytest

from helpers import ROOT, catalogs, command, run

COMMANDS = sorted(path.name for path in (ROOT / "bin").iterdir())


@pytest.mark.parametrize("name", COMMANDS)
def test_help_imports_nothing_heavy_and_its_example_parses(name):
    result = run([sys.executable, "-X", "importtime", *command(name, "--help")[1:]])
    assert result.returncode == 0 and not re.search(
        r"\| +(numpy|torch|astropy)$", result.stderr, re.M
    )
    example = result.stdout.split("example:")[1].split()
    script = import_module(f"desi_lae_afterburner.scripts.{name.removeprefix('desi_lae_')}")
    assert example[0] == name and script.parse(example[1:])


def test_the_afterburner_imports_no_training_or_plotting_code(good, tmp_path):
    arguments = command("desi_lae_afterburner", "--coadd", good, "--output", tmp_path / "lae.fits")
    imported = run([sys.executable, "-X", "importtime", *arguments[1:]]).stderr
    assert "desi_lae_afterburner.pipeline" in imported
    assert not re.search(
        r"desi_lae_afterburner\.(simulate|inject|train|validate|stack|report)|matplotlib", imported
    )


def blocks(page):
    """The code blocks of a page that are not marked ``:class: sketch``."""
    pattern = r"^\.\. code-block:: (bash|python)\n\n((?:(?: {4}.*)?\n)+)"
    return [
        (kind, textwrap.dedent(body))
        for kind, body in re.findall(pattern, (ROOT / "doc" / page).read_text(), re.M)
    ]


def test_the_docs_examples_run_in_order(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(os.environ, "SPECPROD", "")  # So that an example's export is undone.
    pages = ("quickstart.rst", "production.rst", "catalog.rst", "science.rst", "training.rst")
    examples, namespace = [block for page in pages for block in blocks(page)], {}
    assert len(examples) >= 10
    for kind, code in examples:
        if kind == "python":
            exec(code, namespace)
            continue
        for name, *options in map(str.split, code.replace("\\\n", " ").strip().splitlines()):
            if name == "export":
                os.environ.update([options[0].split("=")])
            else:
                script = import_module(
                    f"desi_lae_afterburner.scripts.{name.removeprefix('desi_lae_')}"
                )
                assert script.main(options) == 0
    assert (tmp_path / "report/index.html").exists() and (tmp_path / "tuned.npz").exists()


def test_a_wheel_built_from_the_sdist_runs_from_a_read_only_tree(good, tmp_path):
    source, prefix = tmp_path / "source", tmp_path / "prefix"
    shutil.copytree(
        ROOT,
        source,
        ignore=shutil.ignore_patterns(".*", "demo", "build", "_build", "*.egg-info", "__pycache__"),
    )
    built = run([sys.executable, "-m", "build", "--outdir", tmp_path / "dist", source])
    assert built.returncode == 0, built.stdout + built.stderr
    (wheel,) = (tmp_path / "dist").glob("*.whl")
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--ignore-installed",
        "--no-compile",
    ]
    assert run([*pip, "--prefix", prefix, wheel]).returncode == 0
    (package,) = prefix.rglob("site-packages/desi_lae_afterburner")
    assert sorted(path.name for path in (prefix / "bin").iterdir()) == COMMANDS
    data = Path("py/desi_lae_afterburner/data")
    assert {p.name for p in (package / "data").rglob("*")} == {
        p.name for p in (ROOT / data).rglob("*")
    }

    # Root ignores permissions, so a file stands where each cache folder would have to be made.
    for folder in [path.parent for path in package.rglob("__init__.py")]:
        (folder / "__pycache__").touch()
    env = {"PYTHONPATH": str(package.parent), "HOME": os.devnull, "PATH": os.defpath}
    options = ["--healpix", 10000, "--specprod", good.parents[5], "--outdir", "out"]
    result = run([prefix / "bin/desi_lae_afterburner", *options], env=env, cwd=tmp_path)
    assert result.returncode == 0 and not result.stderr, result.stderr
    assert catalogs(tmp_path / "out")["lae-main-dark-10000.fits"]["GOOD_LAE"].sum() == 3
    where = run(
        [sys.executable, "-c", "import desi_lae_afterburner as p; print(p.__file__)"], env=env
    )
    assert where.stdout.startswith(str(package))
