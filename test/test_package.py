"""The package as users meet it: its commands, its docs' examples, and its wheel."""

import os
import re
import shutil
import sys
from importlib import import_module

import pytest
from desiutil.modules import configure_module, process_module

import compare_with_truth
from helpers import ROOT, catalogs, command, run
from manual import examples, run_examples

COMMANDS = sorted(path.name for path in (ROOT / "bin").iterdir())
SUBMIT = "submit_lae_afterburner.sh"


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


def test_the_examples_of_every_page_run_in_order(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pages = re.findall(r"^ {4}([a-z_]+)$", (ROOT / "doc/index.rst").read_text(), re.M)
    assert {*pages, "index"} == {path.stem for path in (ROOT / "doc").glob("*.rst")}
    texts = [(ROOT / f"doc/{page}.rst").read_text() for page in pages]
    blocks = [block for text in texts for block in examples(text)]
    marked = sum(
        len(re.findall(r"code-block:: (?:bash|python)\n(?! +:class: sketch)", t)) for t in texts
    )
    assert len(blocks) == marked >= 10
    run_examples(blocks, monkeypatch)
    assert (tmp_path / "report/index.html").exists() and (tmp_path / "tuned.npz").exists()


def test_the_demos_comparison_prints_true_and_found_redshifts(searched, capsys):
    compare_with_truth.main(searched)
    rows = re.findall(r"^\d{17} +([\d.]+) +([\d.]+) ", capsys.readouterr().out, re.M)
    assert len(rows) >= 3 and sum(abs(float(a) - float(b)) < 0.01 for a, b in rows) >= 3


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """A wheel built from the sdist, and installed as desiInstall does: alone, and read-only."""
    folder = tmp_path_factory.mktemp("installed")
    prefix, unwanted = folder / "code/desi_lae_afterburner/1.0", (".*", "demo", "*build", "*.egg-*")
    shutil.copytree(
        ROOT, folder / "source", ignore=shutil.ignore_patterns(*unwanted, "__pycache__")
    )
    built = run([sys.executable, "-m", "build", "--outdir", folder / "dist", folder / "source"])
    assert built.returncode == 0, built.stdout + built.stderr
    (wheel,) = (folder / "dist").glob("*.whl")
    options = ["--no-deps", "--ignore-installed", "--no-compile", "--prefix", prefix]
    assert run([sys.executable, "-m", "pip", "install", *options, wheel]).returncode == 0
    # Root ignores permissions, so a file stands where each cache folder would have to be made.
    for module in list(prefix.rglob("__init__.py")):
        module.with_name("__pycache__").touch()
    return prefix


def test_pip_installs_the_commands_the_submit_script_and_the_data(prefix):
    assert sorted(path.name for path in (prefix / "bin").iterdir()) == [*COMMANDS, SUBMIT]
    usage = run([prefix / "bin" / SUBMIT])
    assert usage.returncode == 2 and usage.stderr.startswith(f"usage: {SUBMIT} SURVEY PROGRAM")
    (installed,) = prefix.rglob("site-packages/desi_lae_afterburner/data")
    data = ROOT / "py/desi_lae_afterburner/data"
    assert {p.name for p in installed.rglob("*")} == {p.name for p in data.rglob("*")}


@pytest.mark.skipif(not shutil.which("modulecmd"), reason="needs environment-modules")
def test_loading_the_module_file_lets_a_read_only_installation_run(prefix, good, tmp_path):
    name = "desi_lae_afterburner"
    keywords = configure_module(name, "1.0", str(prefix.parents[1]), working_dir=str(ROOT))
    process_module(str(ROOT / f"etc/{name}.module"), keywords, str(tmp_path / "modules"))
    script = f"""
        eval "$({shutil.which("modulecmd")} bash load {name}/1.0)"
        echo $DESI_LAE_AFTERBURNER; command -v {name}
        {sys.executable} -c 'import {name} as package; print(package.__file__)'
        {name} --healpix 10000 --specprod {good.parents[5]} --outdir out
    """
    env = {"MODULEPATH": str(tmp_path / "modules"), "HOME": os.devnull, "PATH": os.defpath}
    result = run(["bash", "-ec", script], env=env, cwd=tmp_path)
    assert result.returncode == 0 and not result.stderr, result.stderr
    assert all(line.startswith(str(prefix)) for line in result.stdout.splitlines()[:3])
    assert catalogs(tmp_path / "out")["lae-main-dark-10000.fits"]["GOOD_LAE"].sum() == 3
