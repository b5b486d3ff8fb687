"""Label files as people really save them."""

import numpy as np
import pytest
from astropy.table import Table
from hypothesis import given
from hypothesis import strategies as st

from desi_lae_afterburner import LaeError
from desi_lae_afterburner.io.labels import read_labels
from desi_lae_afterburner.scope import Scope

A, B, C = 39627000000000001, 39627000000000203, 39627000000000517
CLEAN = f"TARGETID,CLASS,Z\n{A},LAE,2.5\n{B},STAR,0\n{C},QSO,3.1\n"
EXPECTED = [(A, "lae", 2.5), (B, "none", 0), (C, "qso", 3.1)]
FIELDS = ["TARGETID", "KIND", "Z"]
EXPORT = "TARGETID,CLASS,Z,COMMENT,INSPECTOR,TIME,COADD\n"
PROSPECT = "TARGETID,Redrock_spectype,Redrock_z,VI_scanner,VI_quality,VI_z,VI_spectype,VI_comment\n"


@pytest.fixture
def read(tmp_path):
    def labels(*texts, known=None):
        paths = [tmp_path / f"labels{n}.csv" for n in range(len(texts))]
        for path, text in zip(paths, texts):
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_labels(paths, known and np.array(known))[FIELDS].tolist()

    return labels


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", " , "),
        CLEAN.lower().replace("targetid", "Target ID").replace(",z", ",Redshift"),
        "Targets graded in May,,\n,,\n" + CLEAN.replace("\n", "\n,,\n\n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace(f"{A}", f"'{A}").replace(f"{B}", f'="{B}"').replace(f"{C}", f'"{C}"'),
        CLEAN + CLEAN,
        ("Notes: à voir\n" + CLEAN).encode("cp1252"),
    ],
)
def test_every_spelling_gives_the_same_labels(read, text):
    assert read(text) == EXPECTED


@pytest.mark.parametrize("suffix", ["fits", "ecsv"])
def test_astropy_tables_work(tmp_path, suffix):
    Table.read(CLEAN, format="ascii.csv").write(path := tmp_path / f"labels.{suffix}")
    assert read_labels([path])[FIELDS].tolist() == EXPECTED


def test_prospects_conventions_are_followed(read):
    rows = [
        f'{A},GALAXY,0.3,xx,4,2.5,GALAXY,"clear, and\nasymmetric"',
        f"{B},QSO,3.1,xx,3,,,",
        f"{C},GALAXY,0.8,xx,2.5,--,--,",
        f"{C + 1},GALAXY,0.3,xx,2,2.7,GALAXY,insecure",
        f"{C + 2},GALAXY,0.3,xx,-1,,,not inspected",
    ]
    assert read(PROSPECT + "\n".join(rows)) == [(A, "lae", 2.5), (B, "qso", 3.1), (C, "none", 0.8)]
    assert (
        read(f"TARGETID,best_z,best_quality,best_spectype,VI_z\n{A},2.5,3.5,GALAXY,1")
        == EXPECTED[:1]
    )


def test_an_ungraded_row_does_not_take_the_models_class(read):
    text = f"TARGETID,LAE_CLASS,Z_LYA,CLASS\n{A},LAE,2.5,LAE\n{B},LAE,2.7,\n{C},LAE,2.8\n"
    assert read(text) == EXPECTED[:1]


def test_the_majority_of_inspectors_wins_and_ties_are_left_out(read):
    head = "TARGETID,CLASS,Z\n"
    one = head + f"{A},LAE,2.5\n{B},LAE,2.5\n{C},LAE,2.2\n"
    two = head + f"{A},NONE,\n{B},NONE,\n{C},LAE,3.0\n"
    assert read(one, two, head + f"{A},LAE,2.501\n{B},UNSURE,\n") == [(A, "lae", 2.501)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace(f"{B}", "3.9627E+16"), r"line 3: TARGETID 3.9627E\+16 has been rounded"),
        (CLEAN.replace(f"{B}", f"{B}.0"), "rounded"),
        (
            CLEAN.replace("01,", "00,").replace("03,", "00,").replace("17,", "00,"),
            "39627000000000000 has been rounded",
        ),
        (CLEAN.replace(f"{B}", f"{B - 3}"), f"{B - 3} has been rounded"),
        (CLEAN.replace("STAR", "SATR"), "line 3: unknown class 'SATR'"),
        (CLEAN.replace("2.5", ""), "line 2: class LAE needs a redshift"),
        (CLEAN.replace("2.5", "two"), "not a number"),
        (CLEAN.replace("2.5", "2,5"), "more cells than headings"),
        (f"TARGETID,CLASS,Z,COMMENT\n{A},LAE,2,512,ok\n", "line 2: 2,512 may be one number"),
        (f"TARGETID,CLASS,Z,COMMENT\n{A},LAE,2,512\n", "decimal comma"),
        (f"TARGETID,CLASS,Z,QUALITY,COMMENT\n{A},LAE,2,512,4,ok\n", "decimal comma"),
        (f'TARGETID,CLASS,Z,COMMENT\n{A},LAE,2.5,"ok\n{B},STAR,0,\n', "line 2: a quote is not"),
        (EXPORT + f"{A},LAE,2.5,,Al,1/2/27 10:00,\n{A},NONE,,,Al,2/1/27 9:00,\n", "line 2: TIME"),
        (CLEAN.replace("2.5", "2500"), "not a redshift"),
        (CLEAN.replace("2.5", "0.3"), "cannot be seen at z = 0.3"),
        (CLEAN.replace("CLASS", "KIND"), "no header line"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        ("TARGETID,CLASS,Z\n7,LAE,2.5\n", "1 not in the coadds"),
    ],
)
def test_a_doubtful_file_is_refused_with_its_cause(read, text, cause):
    with pytest.raises(LaeError, match=f"labels0.csv.*{cause}"):
        read(text, known=[A, B, C])


@given(st.integers(-(2**63) + 1, 2**63 - 1))
def test_any_targetid_survives_exactly(tmp_path_factory, targetid):
    path = tmp_path_factory.mktemp("labels") / "labels.csv"
    path.write_text(f"TARGETID,CLASS\n{targetid},STAR\n")
    assert read_labels([path])["TARGETID"].tolist() == [targetid]


@given(st.lists(st.text('", ax1', max_size=6), min_size=3, max_size=3))
def test_no_comment_upsets_prospects_csv(tmp_path_factory, comments):
    """prospect doubles each quote and quotes each comma, but never quotes the field."""
    starts = [f"{A},GALAXY,0.3,xx,4,2.5,GALAXY,", f"{B},STAR,0,xx,4,,,", f"{C},QSO,3.1,xx,3,,,"]
    saved = [comment.replace('"', '""').replace(",", '","') for comment in comments]
    path = tmp_path_factory.mktemp("labels") / "labels.csv"
    path.write_text(PROSPECT + "".join(f"{a}{b}\n" for a, b in zip(starts, saved)))
    assert read_labels([path])[FIELDS].tolist() == EXPECTED


@pytest.mark.parametrize(
    "comment", ['""double"" peak', 'blue"," faint', '2" away', "clear, 2 peaks"]
)
def test_a_comment_may_hold_quotes_and_commas(read, comment):
    rows = f"{A},GALAXY,0.3,xx,4,2.5,GALAXY,{comment}\n{B},STAR,0,xx,4,,,{comment}\n"
    assert read(PROSPECT + rows) == EXPECTED[:2]


def test_prospects_quality_0_means_no_lya(read):
    rows = f"{A},QSO,3.1,xx,0,,,nothing there\n{B},GALAXY,2.5,xx,1,,,\n"
    assert [label[:2] for label in read(PROSPECT + rows)] == [(A, "none")]


def test_an_lae_is_never_a_negative_whatever_the_range(tmp_path):
    redshifts = [5550.02 / 1215.67 - 1, 4.5, 2.5]
    rows = "".join(f"{targetid},LAE,{z}\n" for targetid, z in zip((A, B, C), redshifts))
    (path := tmp_path / "labels.csv").write_text(f"TARGETID,CLASS,Z\n{rows}{C + 1},QSO,1.2\n")
    for scope, outside in ((Scope(), [0, 1, 0, 0]), (Scope(zrange=(4, 5)), [1, 0, 1, 0])):
        labels = read_labels([path], scope=scope)
        assert labels["KIND"].tolist() == ["lae", "lae", "lae", "none"]
        assert labels["Z"].tolist() == [*redshifts, 1.2] and labels["OUTSIDE"].tolist() == outside


def test_a_tie_between_lae_and_agn_is_left_out_and_named(read, caplog):
    head = "TARGETID,CLASS,Z\n"
    one, two = head + f"{A},LAE,2.5\n{B},LAE,2.5\n", head + f"{A},AGN,2.5\n{B},AGN,2.5\n"
    assert read(one, two, head + f"{A},LAE,2.5\n") == EXPECTED[:1]
    assert f"disagree on TARGETID {B}" in caplog.text


def graded(targetid, grade, inspector, hour, coadd="main-dark-1"):
    time = f"2027-01-04T{hour:02}:00:00.000Z" if hour else ""
    return f'{targetid},{grade},{2.5 if grade == "LAE" else ""},"","{inspector}",{time},"{coadd}"\n'


@pytest.mark.parametrize(
    ("grades", "kind"),
    [
        ([("NONE", "Al", 9), ("LAE", "al", 10)], "lae"),
        ([("NONE", "", 0, ""), ("LAE", "", 10)], "lae"),
        ([("LAE", "Al", 9), ("LAE", "Al", 9), ("NONE", "Bo", 8)], None),
        ([("LAE", "Al", 9), ("LAE", "Al", 10, "sv3-dark-1"), ("NONE", "Bo", 8)], None),
        ([("LAE", "Al", 9), ("NONE", "Al", 10, "sv3-dark-1")], None),
        ([("LAE", "Al", 9), ("", "Al", 10), ("NONE", "Bo", 8)], "none"),
        ([("LAE", "Al", 9), ("LAE", "Cy", 9), ("NONE", "Bo", 11)], "lae"),
    ],
)
def test_each_persons_newest_grade_counts_once(read, grades, kind):
    exports = [EXPORT + graded(A, *grade) + graded(B, "LAE", "Al", 1) for grade in grades]
    for order in (exports, exports[::-1]):
        assert {targetid: kind for targetid, kind, _ in read(*order)}.get(A) == kind


def test_an_export_of_format_1_does_not_cancel_its_correction(read):
    old = f'TARGETID,CLASS,Z,COMMENT\r\n{A},NONE,,""\r\n{B},STAR,0,""\r\n'
    assert read(old, EXPORT + graded(A, "LAE", "Al", 10)) == EXPECTED[:2]


def test_a_masked_integer_in_fits_is_a_blank(tmp_path):
    table = Table(Table.read(CLEAN, format="ascii.csv"), masked=True)
    table["QUALITY"] = np.ma.array([4, 4, 4], mask=[False, False, True])
    table.write(path := tmp_path / "labels.fits")
    assert read_labels([path])[FIELDS].tolist() == EXPECTED[:2]
    table["TARGETID"].mask[1] = True
    table.write(path, overwrite=True)
    with pytest.raises(LaeError, match="row 2: TARGETID '' is not an integer"):
        read_labels([path])
