import csv
import gzip

import numpy as np
import pandas as pd
import pytest
import rdata
from hypothesis import given
from hypothesis import strategies as st
from support import assert_close, shared

import methnb as mn

BETAS = pd.DataFrame(
    np.random.default_rng(0).random((80, 4)).round(4), [f"cg{n:08d}" for n in range(80)], ["007", "b-1", "Zoë", "4"]
)
BETAS.iloc[2, 1] = np.nan
CLEAN = BETAS.to_csv(index_label="ID_REF", na_rep="NA")
HEADER, *ROWS = CLEAN.splitlines()

SAVED_AS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", "   "),
    "padded": CLEAN.replace(",", " , "),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs and decimal commas": CLEAN.replace(",", "\t").replace(".", ","),
    "quoted decimal commas": BETAS.to_csv(decimal=","),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "r's short header": BETAS.to_csv(sep="\t", index_label=False, quoting=2),
    "title": "My study\n\n" + CLEAN,
    "padded title": "My study,,,,\n,,,,\n" + CLEAN,
    "comments": "# made by hand\n" + CLEAN + "# the end\n",
    "empty rows": "\n".join([HEADER, "", *ROWS[:9], ",,,,", "  ", *ROWS[9:], "", ",,,,"]),
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "stray index": BETAS.rename_axis("ID_REF").reset_index().reset_index(names="Unnamed: 0").to_csv(),
    "annotation": BETAS.assign(CHR="X", MAPINFO=1234).to_csv(),
    "transposed": BETAS.T.to_csv(),
    "upper case ids": CLEAN.replace("cg", "CG"),
    "epic v2": BETAS.add_suffix("_TC21", axis=0).to_csv(),
    "interleaved p": "\n".join(
        ["ID_REF," + "".join(f"{name},Detection Pval," for name in BETAS)[:-1]]
        + [row.replace(",", ",<1E-16,").replace(",<1E-16", "", 1) + ",<1E-16" for row in ROWS]
    ),
}


def saved(tmp_path, content, name="betas.csv"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return tmp_path / name


def assert_is_betas(frame):
    assert (list(frame.index), list(frame.columns)) == (list(BETAS.index), list(BETAS.columns))
    assert_close(frame, BETAS)


@pytest.mark.parametrize("form", SAVED_AS)
def test_text_as_people_save_it(tmp_path, form):
    assert_is_betas(mn.io.read_betas(saved(tmp_path, SAVED_AS[form])))


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("name", ["b.tsv.gz", "b.parquet", "b.xlsx", "b.rds", "b.h5ad"])
def test_other_formats(tmp_path, name, transposed):
    table, path = BETAS.T if transposed else BETAS, tmp_path / name
    if name == "b.h5ad":
        plain = table.set_axis(table.index.astype(object)).set_axis(table.columns.astype(object), axis=1)
        pytest.importorskip("anndata").AnnData(plain).write_h5ad(path)
    elif name == "b.rds":
        rdata.write_rds(path, table.set_axis(table.index.astype(object)))
    else:
        table.to_excel(path) if name == "b.xlsx" else mn.io.write_table(table, path)
    assert_is_betas(mn.io.read_betas(path))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN[: CLEAN.index("cg00000070") + 20], "truncated"),
        ("!series_matrix_table_begin\n" + CLEAN, "truncated"),
        (CLEAN.replace("cg00000070,", "cg00000070,0.5,"), "stray separator"),
        (CLEAN + ROWS[0], "duplicate CpG ids.*cg00000000"),
        (CLEAN.replace("b-1", "007"), "duplicate sample ids.*007"),
        (CLEAN.replace(",NA,", ",failed,"), "'b-1'.*'failed'"),
        (CLEAN.replace("cg00000070", ""), "no CpG id"),
        (np.log2(BETAS / (1 - BETAS)).to_csv(), "M-values"),
        ((100 * BETAS).to_csv(), "percentages"),
        (BETAS.to_csv(index=False), "no column of CpG ids"),
        (BETAS.to_csv(header=False), "no header"),
        (HEADER, "no rows"),
        ("", "empty"),
        (gzip.compress(CLEAN.encode()), "suffix"),
    ],
)
def test_bad_files_are_refused_by_cause(tmp_path, content, message):
    with pytest.raises(mn.InputError, match=message):
        mn.io.read_betas(saved(tmp_path, content))


@pytest.mark.parametrize("name", ["b.csv.gz", "b.parquet", "b.rds", "b.xlsx"])
def test_damaged_files_are_refused(tmp_path, name):
    with pytest.raises(mn.InputError, match="truncated"):
        mn.io.read_betas(saved(tmp_path, gzip.compress(CLEAN.encode())[:400], name))


def test_input_past_a_limit_is_refused(tmp_path):
    wide = ",".join(f"s{n}" for n in range(100_002)) + "\ncg00000001" + ",0.5" * 100_001
    with pytest.raises(mn.InputError, match="limit of 100,000"):
        mn.io.read_betas(saved(tmp_path, wide))


def test_other_scales_are_converted_only_on_request(tmp_path):
    path = saved(tmp_path, np.log2(BETAS / (1 - BETAS)).to_csv())
    assert_close(mn.io.read_betas(path, scale="m"), BETAS, atol=1e-12)
    with pytest.raises(mn.InputError, match="as betas do"):
        mn.io.read_betas(saved(tmp_path, CLEAN), scale="percent")


def test_detection_p_is_matched_by_sample_and_masks_on_request(tmp_path):
    pvalues = (BETAS * 0).fillna(0)
    pvalues.iloc[5, 0] = 0.2
    path = saved(tmp_path, BETAS.join(pvalues.iloc[:, ::-1].add_suffix("_Detection_P_value")).to_csv())
    assert_is_betas(mn.io.read_betas(path))
    assert_close(mn.io.read_betas(path, detection_p=0.01), BETAS.mask(pvalues > 0))
    assert_close(mn.io.read_detection_p(path), pvalues)


@given(
    st.lists(
        st.text("ab-=+@ ,;\"'<é0", min_size=1, max_size=6).map(lambda s: f"{s.strip()}x".lstrip("'")),
        min_size=2,
        max_size=5,
        unique=True,
    )
)
def test_what_is_written_reads_back(tmp_path_factory, ids):
    table = pd.DataFrame(np.random.default_rng(1).random((6, len(ids))), BETAS.index[:6], ids)
    result = mn.io.read_betas(mn.io.write_table(table, tmp_path_factory.mktemp("w") / "t.csv"))
    assert list(result.columns) == ids
    assert_close(result, table)


def test_formulas_stay_text_in_a_spreadsheet(tmp_path):
    table = pd.DataFrame({"=a": ["@b"], "number": [-1.5]}, pd.Index(["=1+1"], name="id"))
    rows = csv.reader(mn.io.write_table(table, tmp_path / "t.csv").read_text().splitlines())
    assert list(rows) == [["id", "'=a", "number"], ["'=1+1", "'@b", "-1.5"]]


@pytest.mark.parametrize(
    ("name", "shape", "sample", "first"),
    [
        ("GSE111165_test.csv", (200, 101), "200607090061_R03C01", 0.692341806162555),
        ("GSE158089_series_matrix.txt", (6, 14), "GSM4790703", 0.799643689),
        ("GSE36369_NonEBV_SignalA_SignalB_3samples_1k.txt.gz", (1000, 3), "997348", 1768.879 / (4098.462 + 100)),
        ("GSE50660_matrix_processed_test.csv", (200, 464), "Sample 1", 0.08232),
        ("GSE53045_matrix_signal_GEO_test.txt", (200, 111), "SAMPLE 1", 7977 / (7977 + 6524 + 100)),
        ("GSE72354_test.csv.gz", (200, 34), "SAMPLE 948", 17486 / (17486 + 1414 + 100)),
        ("geo_dnam_test_file", (37, 5), "GSM1009660", 0.4549308),
        ("test_supplementary_matrix.txt", (37, 5), "Test1", 0.4549308),
    ],
)
def test_real_geo_files(name, shape, sample, first):
    betas = mn.io.read_betas(shared(f"data/formats/geo/{name}"))
    assert betas.shape == shape
    assert betas[sample].iloc[0] == pytest.approx(first, abs=1e-12)
    assert betas.index.str.match("cg|ch|rs").all()


def test_r_files_with_several_tables():
    path = shared("data/cohorts/RA_100samples.RData")
    with pytest.raises(mn.InputError, match=r"'Y_raw'.*Name one"):
        mn.io.read_betas(path)
    assert mn.io.read_betas(f"{path}:Y_raw").shape == (3000, 100)
    path = shared("data/cohorts/GSE42861small.RData")
    assert (mn.io.read_betas(path).shape, mn.io.read_fractions(path).shape) == ((500, 658), (658, 7))
    assert mn.io.read_samples(path)["disease"].sum() == 336
