"""The submit script, under real Slurm."""

import re
import shutil

import pytest

import slurm
from helpers import ROOT, assert_same, catalogs

SUBMIT = ROOT / "etc/submit_lae_afterburner.sh"
pytestmark = pytest.mark.skipif(not slurm.INSTALLED, reason="needs slurmctld, slurmd and munge")


def test_our_job_waits_for_the_pixel_jobs_and_its_ranks_share_the_files(searched, tmp_path):
    made, root, outdir = tmp_path / "made", tmp_path / "production", tmp_path / "a b/$(c)"
    shutil.copytree(searched, made, ignore=shutil.ignore_patterns("lae-*"))
    with slurm.cluster() as cluster:
        # The pixel job brings the coadds, and then fails: that must not hold us back.
        pixel = cluster.call("sbatch", "--parsable", "--hold", f"--wrap=mv {made} {root}; exit 1")
        (table := tmp_path / "pixjobs-main-dark.csv").write_text(f"UNIQPIX,QID\n1,{pixel}\n2,-1\n")
        settings = {"SPECPROD": str(root), "LAE_GROUPING": "healpix", "LAE_RANKS_PER_NODE": "2"}
        ours = cluster.call(SUBMIT, "main", "all", table, "--", "--outdir", outdir, **settings)
        cluster.wait(lambda: cluster.state(ours, "%T %r") == "PENDING Dependency", "the dependency")
        cluster.call("scontrol", "release", pixel)
        assert (cluster.finish(pixel), cluster.finish(ours)) == ("FAILED", "COMPLETED"), (
            cluster.logs()
        )
        log = cluster.output(ours)

        # Under the wrong protocol, every rank would do all the work.
        submit = (SUBMIT, "main", "dark", "--", "--outdir", tmp_path / "unused")
        alone = cluster.call(*submit, **settings, SLURM_MPI_TYPE="none")
        assert cluster.finish(alone) == "FAILED" and "each is alone" in cluster.output(alone)
        assert not (tmp_path / "unused").exists()
    found, expected = catalogs(outdir), catalogs(searched)
    assert found.keys() == expected.keys() and len(found) == 4
    for name, catalog in found.items():
        assert_same(catalog, expected[name])
    assert re.findall(r"\d+ written", log) == ["4 written"], log
