"""Running over a production: groupings, restarts, processes, MPI, kills, and the way in."""

import io
import os
import random
import shlex
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import fitsio
import pytest
from desispec.io import findfile
from desispec.util import runcmd
from desiutil.depend import getdep
from hypothesis import given
from hypothesis import strategies as st

from desi_lae_afterburner import LaeError, __version__, load_model
from desi_lae_afterburner.io import atomic
from desi_lae_afterburner.io.model import save_model
from desi_lae_afterburner.io.production import CoaddKey
from desi_lae_afterburner.run import job, progress
from desi_lae_afterburner.run.parallel import balance
from desi_lae_afterburner.scripts import afterburner
from helpers import (
    ROOT,
    assert_same,
    beside,
    catalogs,
    command,
    lae,
    leftovers,
    plain,
    run,
    touch,
    write_plain,
)

MPIRUN = shutil.which("mpirun", path=f"{Path(sys.executable).parent}:{os.environ['PATH']}")
needs_mpi = pytest.mark.skipif(not MPIRUN, reason="needs mpirun")


def everything(root, *options):
    return ["--healpix", "all", "--specprod", root, *options]


def assert_same_catalogs(folder, reference):
    ours, theirs = catalogs(folder), catalogs(reference)
    assert ours.keys() == theirs.keys()
    for name in ours:
        assert_same(ours[name], theirs[name])


def stamps(root):
    return {
        path.name: (path.stat().st_ino, path.stat().st_mtime_ns)
        for path in root.rglob("lae-*.fits")
    }


def test_each_grouping_is_found_and_mirrored(tmp_path, monkeypatch):
    root, out, source = tmp_path / "redux" / "mock", tmp_path / "out", plain([lae()])
    pixel = write_plain(root, source, CoaddKey("healpix", 27, "sv3", "bright"))
    write_plain(root, source, CoaddKey("uniqpix", 16484, "main", "dark"))
    for night, petal in ((20210101, 1), (20220202, 0), (20220202, 9)):
        write_plain(root, source, CoaddKey("tile", 80, night=night, petal=petal))
    assert str(pixel) == findfile(
        "coadd", healpix=27, survey="sv3", faprogram="bright", specprod_dir=str(root)
    )
    petal = findfile("coadd", tile=80, night=20220202, spectrograph=9, specprod_dir=str(root))
    assert Path(petal).exists()
    monkeypatch.setenv("DESI_SPECTRO_REDUX", str(root.parent))
    monkeypatch.setenv("SPECPROD", "mock")
    for options in (
        ["--healpix", 27, 27, "--survey", "SV3", "--program", "bright"],
        ["--uniqpix", "all"],
        ["--tile", 80],
    ):
        afterburner.main([*options, "--outdir", out])
    assert sorted(str(path.relative_to(out)) for path in out.rglob("*.fits")) == [
        "healpix/sv3/bright/0/27/lae-sv3-bright-27.fits",
        "spectra/main/dark/164/16484/lae-main-dark-16484.fits",
        "tiles/cumulative/80/20210101/lae-1-80-thru20210101.fits",
        "tiles/cumulative/80/20220202/lae-0-80-thru20220202.fits",
        "tiles/cumulative/80/20220202/lae-9-80-thru20220202.fits",
    ]
    header = fitsio.read_header(next(out.rglob("lae-9-*")), "LAE")
    assert (header["TILEID"], header["PETAL"], header["SPGRP"]) == (80, 9, "cumulative")
    for options, cause in (
        (["--tile", 81], "cumulative/81"),
        (["--healpix", "all"], "no healpix coadds"),
    ):
        with pytest.raises(LaeError, match=cause):
            afterburner.main(options)


def test_a_rerun_redoes_only_what_is_stale(production, tmp_path):
    def redone(*options):
        before = stamps(production)
        afterburner.main(everything(production, *options))
        return sorted(
            name[-6] for name, stamp in stamps(production).items() if stamp != before.get(name)
        )

    assert redone() == []
    touch(next(production.rglob("coadd-*0.fits")))
    touch(next(production.rglob("redrock-*1.fits")))
    os.truncate(next(production.rglob("lae-*2.fits")), 2880 * 8)
    assert redone() == ["0", "1", "2"]
    with fitsio.FITS(next(production.rglob("lae-*3.fits")), "rw") as file:
        file[0].write_key("LAEALGO", 0)
    assert redone() == ["3"]
    model = load_model()
    model.submodels[0].thresholds = replace(model.thresholds, min_prob=0.95)
    save_model(tmp_path / "other.npz", model)
    for options in (
        ["--overwrite"],
        ["--target_selection", "elg"],
        ["--model", tmp_path / "other.npz"],
    ):
        assert len(redone(*options)) == 4


@pytest.mark.parametrize("processes", [1, 2])
def test_bad_pixels_are_named_and_do_not_stop_the_rest(production, tmp_path, caplog, processes):
    os.truncate(next(production.rglob("coadd-*0.fits")), 10**6)
    next(production.rglob("redrock-*2.fits")).unlink()
    old = stamps(production)
    for options in ([], ["--outdir", tmp_path / "out"]):
        with pytest.raises(LaeError, match="2 of 4 files failed"):
            afterburner.main(everything(production, "--mp", processes, *options))
    assert [name[-6] for name in catalogs(tmp_path / "out")] == ["1", "3"]
    assert (
        "10000.fits: truncated" in caplog.text
        and "redrock-main-dark-10002.fits: cannot read" in caplog.text
    )
    assert stamps(production) == old


def test_an_unwritable_outdir_is_one_error_not_one_for_each_pixel(searched, tmp_path, caplog):
    (tmp_path / "file").touch()
    with pytest.raises(LaeError, match="cannot write.*--outdir"):
        afterburner.main(everything(searched, "--outdir", tmp_path / "file"))
    assert not caplog.text


def test_the_header_has_the_coadds_grouping_and_names_the_model(good, model, tmp_path):
    coadd = shutil.copy(good, tmp_path / "coadd.fits")
    with fitsio.FITS(coadd, "rw") as file:
        file[0].write_key("HPXNEST", "True")
    afterburner.main(["--coadd", coadd, "--output", tmp_path / "lae.fits"])
    for hdu in (0, "LAE"):
        header = fitsio.read_header(tmp_path / "lae.fits", hdu)
        assert header["HPXNEST"] is True and header["HPXPIXEL"] == 10000
        assert (header["MODELSUM"], header["LAEPRIOR"]) == (model.checksum, 0.01)
        assert getdep(header, "desi_lae_afterburner") == __version__


def test_a_dead_worker_fails_its_own_pixel_alone(searched, tmp_path, monkeypatch, caplog):
    search = job.search

    def fatal(coadd, *rest):
        if coadd.path.name.endswith(("1.fits", "2.fits")):
            os.kill(os.getpid(), signal.SIGKILL)
        return search(coadd, *rest)

    monkeypatch.setattr(job, "search", fatal)
    with pytest.raises(LaeError, match="2 of 4"):
        afterburner.main(everything(searched, "--mp", 2, "--outdir", tmp_path))
    assert [name[-6] for name in catalogs(tmp_path)] == ["0", "3"]
    assert "10001.fits: its worker died" in caplog.text


def test_processes_give_identical_tables(searched, tmp_path):
    afterburner.main(everything(searched, "--mp", 2, "--outdir", tmp_path))
    assert_same_catalogs(tmp_path, searched)


def test_a_run_that_compiles_and_one_that_loads_the_cache_give_identical_tables(searched, tmp_path):
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    for name in ("compiled", "cached"):
        options = everything(searched, "--outdir", tmp_path / name)
        run(command("desi_lae_afterburner", *options), env=environment, check=True)
        assert any((tmp_path / "cache").rglob("*.nbc"))
        assert_same_catalogs(tmp_path / name, searched)


@needs_mpi
def test_mpi_gives_identical_tables_and_survives_a_bad_pixel(production, tmp_path):
    launch = [
        MPIRUN,
        "-n",
        3,
        *command(
            "desi_lae_afterburner", *everything(production, "--mpi", "--outdir", tmp_path / "out")
        ),
    ]
    result = run(launch)
    assert result.returncode == 0 and result.stdout.count("4 written") == 1, result.stderr
    assert_same_catalogs(tmp_path / "out", production)
    os.truncate(next(production.rglob("coadd-*1.fits")), 5000)
    result = run([*launch, "--overwrite"])
    assert (
        result.returncode
        and "3 written" in result.stdout
        and "10001.fits: truncated" in result.stdout
    )
    assert result.stderr.count("1 of 4 files failed") == 1


@given(st.lists(st.integers(1, 1000), max_size=40), st.integers(1, 6))
def test_shares_differ_by_at_most_one_job(sizes, count):
    jobs = [type("Job", (), {"size": size}) for size in sizes]
    shares = balance(jobs, count)
    assert sorted(id(j) for share in shares for j in share) == sorted(map(id, jobs))
    loads = [sum(j.size + 1 for j in share) for share in shares]
    assert max(loads) - min(loads) <= max(sizes, default=0) + 1


def test_twenty_kills_and_a_rerun_equal_an_undisturbed_run(searched, tmp_path):
    def start(*options):
        pid = os.fork()  # A new interpreter would spend nearly all its life importing.
        if not pid:
            try:
                afterburner.main(everything(searched, "--outdir", tmp_path, *options))
            finally:
                os._exit(0)
        return pid

    began = time.monotonic()
    os.waitpid(start(), 0)
    duration, rng, killed = time.monotonic() - began, random.Random(1), 0
    shutil.rmtree(tmp_path / "healpix")
    for _ in range(200):
        pid = start("--overwrite")
        time.sleep(rng.uniform(0, duration))
        os.kill(pid, signal.SIGKILL)
        killed += os.WIFSIGNALED(os.waitpid(pid, 0)[1])
        for name, catalog in catalogs(tmp_path).items():
            assert_same(catalog, fitsio.read(next(searched.rglob(name))))
        if killed == 20:
            break
    assert killed == 20
    afterburner.main(everything(searched, "--outdir", tmp_path))
    assert_same_catalogs(tmp_path, searched)
    assert not leftovers(tmp_path)


def test_a_kill_while_writing_leaves_nothing_that_looks_finished(production):
    catalog = next(production.rglob("lae-*0.fits"))
    if not (pid := os.fork()):
        atomic.write_atomically(catalog, lambda _: os.kill(os.getpid(), signal.SIGKILL))
    os.waitpid(pid, 0)
    (leftover,) = leftovers(production)
    assert not leftover.match("*.fits") and not leftover.match("lae-*")
    afterburner.main(everything(production))
    assert not leftovers(production)


def test_twin_writers_both_succeed_and_leave_one_whole_file(tmp_path):
    def write(n):
        def slowly(path):
            with path.open("wb") as stream:
                time.sleep(0.01 * n)
                stream.write(bytes([n]) * 1000)

        atomic.write_atomically(tmp_path / "lae.fits", slowly)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    assert len(content := (tmp_path / "lae.fits").read_bytes()) == 1000 and len(set(content)) == 1
    assert not leftovers(tmp_path)


def test_progress_is_log_lines_in_a_batch_job_and_a_bar_on_a_terminal(
    searched, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(progress, "LOG_EVERY_SECONDS", 0)
    afterburner.main(everything(searched, "--outdir", tmp_path))
    assert "2 of 4 files" in caplog.text and "left" in caplog.text and "240 spectra" in caplog.text
    caplog.clear()
    monkeypatch.setattr(
        sys, "stderr", terminal := type("Terminal", (io.StringIO,), {"isatty": lambda _: True})()
    )
    afterburner.main(everything(searched, "--outdir", tmp_path))
    assert (
        "0/4" in terminal.getvalue()
        and "left" not in caplog.text
        and "4 already current" in caplog.text
    )


def test_runcmd_sees_success_and_failure(good, tmp_path):
    def call(coadd):
        options = [
            "--coadd",
            coadd,
            "--redrock",
            beside(good, "redrock"),
            "--output",
            tmp_path / "lae.fits",
        ]
        return runcmd(
            afterburner.main,
            args=list(map(str, options)),
            inputs=[coadd],
            outputs=[tmp_path / "lae.fits"],
            clobber=True,
        )

    assert call(good) == (0, True)
    error, success = call(beside(good, "emline"))
    assert isinstance(error, LaeError) and not success


def test_the_slurm_script_waits_for_the_pixel_jobs(tmp_path):
    for name, body in (("sbatch", 'echo "$@"; bash'), ("srun", 'printf "%q " "$@"')):
        (tmp_path / name).write_text(f"#!/usr/bin/env bash\n{body}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "pixjobs.csv").write_text("UNIQPIX,QID\n1,502\n2,-1\n3,501\n4,502\n")
    env = {**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}"}
    script = [ROOT / "etc/submit_lae_afterburner.sh", "main", "dark"]
    result = run([*script, 7, tmp_path / "pixjobs.csv", "--", "--outdir", "a b/$(c)"], env=env)
    sbatch, srun = result.stdout.splitlines()
    assert "--dependency=afterany:7:501:502 " in sbatch
    args = afterburner.parse(shlex.split(srun)[1:])
    assert (args.mpi, args.uniqpix, args.outdir) == (True, ["all"], Path("a b/$(c)"))
    assert "--dependency" not in run(script, env=env).stdout
    missing = run([*script, "nothing.csv"], env=env, stdin=subprocess.DEVNULL)
    assert missing.returncode and not missing.stdout and "nothing.csv" in missing.stderr
