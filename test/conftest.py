import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from desi_lae_afterburner import load_model
from desi_lae_afterburner.scripts import afterburner, simulate, stack, validate, zcatalog
from helpers import lae, oii_galaxy, plain, search_file, write_plain

settings.register_profile("quick", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def no_desi_environment(monkeypatch):
    for name in ("SPECPROD", "DESI_ROOT", "DESI_SPECTRO_REDUX", "DESI_LOGLEVEL"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def model():
    return load_model()


@pytest.fixture(scope="session")
def real():
    """The folder of real DESI files."""
    if not os.environ.get("DESI_LAE_TESTDATA"):
        pytest.skip("$DESI_LAE_TESTDATA is not set")
    return Path(os.environ["DESI_LAE_TESTDATA"]).resolve() / "desi"


@pytest.fixture(scope="session")
def real_production(real, tmp_path_factory):
    root = tmp_path_factory.mktemp("real")
    folder = root / "healpix/special/dark/272/27247"
    folder.mkdir(parents=True)
    for path in real.glob("*-special-dark-27247.fits"):
        shutil.copyfile(path, folder / path.name)
    return root


@pytest.fixture(scope="session")
def good(tmp_path_factory):
    """A coadd of six rows: LAEs in rows 0, 2 and 4, and an [OII] emitter in row 3."""
    rows = [lae(2.8), [], lae(2.3, 40), oii_galaxy(), lae(3.4), []]
    return write_plain(tmp_path_factory.mktemp("good"), plain(rows))


@pytest.fixture(scope="session")
def expected(good, tmp_path_factory):
    catalog = search_file(good, tmp_path_factory.mktemp("expected") / "lae.fits")
    assert catalog["GOOD_LAE"].tolist() == [True, False, True, False, True, False]
    return catalog


@pytest.fixture(scope="session")
def searched(tmp_path_factory):
    """A simulated production with its catalogs. Do not change it: use ``production``."""
    root = tmp_path_factory.mktemp("searched")
    simulate.main([root, "--pixels", 4, "--rows", 60, "--seed", 3])
    afterburner.main(["--healpix", "all", "--specprod", root])
    return root


@pytest.fixture
def production(searched, tmp_path):
    return shutil.copytree(searched, tmp_path / "production")


@pytest.fixture(scope="session")
def merged(searched, tmp_path_factory):
    path = tmp_path_factory.mktemp("merged") / "candidates.fits"
    zcatalog.main(["--specprod", searched, "--output", path])
    return path


@pytest.fixture(scope="session")
def validation(tmp_path_factory):
    path = tmp_path_factory.mktemp("validation") / "validation.fits"
    validate.main(["--spectra", 12000, "--output", path])
    return path


@pytest.fixture(scope="session")
def composite(merged, tmp_path_factory):
    """A composite file, with ``template.fits`` beside it."""
    path = tmp_path_factory.mktemp("composite") / "stack.fits"
    stack.main([merged, "--output", path, "--template", path.with_name("template.fits")])
    return path
