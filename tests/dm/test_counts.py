"""`Counts` and its readers."""

import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import assert_close, shared

import methnb as mn

# Each holds 3 of 4 reads at chr1:11 and 0 of 5 at chr1:31, as far as it can with strands.
FILES = {
    "a.bismark.cov": "chr1\t31\t31\t0\t0\t5\nchr1\t11\t11\t75\t3\t1\n",
    "a.merged_CpG_evidence.cov": "chr1\t11\t12\t75.000000\t3\t1\nchr1\t31\t32\t0.000000\t0\t5\n",
    "a.bismark.zero.cov": "chr1\t10\t11\t75\t3\t1\nchr1\t30\t31\t0\t0\t5\n",
    "a_CpG.bedGraph": 'track type="bedGraph" name="a 1 2 3 b"\nchr1\t10\t11\t75\t3\t1\nchr1\t30\t31\t0\t0\t5\n',
    "a.CpG_report.txt": "chr1\t11\t+\t3\t1\tCG\tCGA\nchr1\t12\t-\t0\t0\tCG\tCGA\nchr1\t20\t+\t1\t1\tCHH\tCAA\n"
    "chr1\t31\t+\t0\t5\tCG\tCGT\n",
    "edited.CpG_report.txt": "chr1\t11\t+\t3\t1\tcg\tcga\nchr1\t31\t+\t0\t5\tCpG\tCGT\n",
    "a.bed": "chr1\t10\t11\th\t4\t+\t10\t11\t255,0,0\t4 25.00 1 0 3 0 0 0 0\n"
    "chr1\t10\t11\tm,CG,0\t4\t+\t10\t11\t255,0,0\t4 75.00 3 0 1 0 0 0 0\n"
    "chr1\t30\t31\tm,CG,0\t5\t+\t30\t31\t255,0,0\t5 0.00 0 5 0 0 0 0 0\n",
    "encode.bed": "chr1\t10\t11\t.\t4\t+\t10\t11\t0,0,0\t4\t75\nchr1\t30\t31\t.\t5\t+\t30\t31\t0,0,0\t5\t0\n",
    "a.txt": "chrBase\tchr\tbase\tstrand\tcoverage\tfreqC\tfreqT\nchr1.11\tchr1\t11\tF\t4\t75.00\t25.00\n"
    "chr1.31\tchr1\t31\tR\t5\t0.00\t100.00\n",
}


def write(folder, name, text):
    (folder / name).write_bytes(gzip.compress(text.encode()) if name.endswith(".gz") else text.encode())
    return folder / name


def rows(counts):
    return np.column_stack([counts.sites["position"], counts.methylated, counts.coverage]).tolist()


@pytest.mark.parametrize("name", FILES)
def test_formats_agree(name, tmp_path):
    assert rows(mn.io.read_counts([write(tmp_path, f"{name}.gz", FILES[name])])) == [[11, 3, 4], [31, 0, 5]]


@pytest.mark.parametrize(
    ("name", "sites", "first"),
    [
        ("test_data.fastq_bismark.bismark.cov.gz", 2013, [910856, 1, 1]),
        ("CpG_context_test_data.fastq_bismark.bedGraph", 2013, [910856, 1, 1]),
        ("test_data.cytosineReport.gz", 3, [910856, 1, 1]),
        ("Hypo1.first50Bed.txt", 25, [3000827, 2, 28]),
        ("chr21.chr22.HG002.top1000.bed.gz", 1000, [5216644, 1, 92]),
        ("ctr1.chr10.chr11.bed.gz", 1000, [3100022, 4, 11]),
        ("test1.myCpG.txt", 1904, [9764513, 0, 12]),
        ("sample1_methratio.txt", 313, [10497, 73, 77]),
    ],
)
def test_real_files(name, sites, first):
    counts = mn.io.read_counts(shared(f"data/formats/seq/{name}"))
    assert (len(counts), rows(counts)[0]) == (sites, first)


def test_real_cohorts():
    aml = mn.io.read_counts(shared("data/counts/aml_errbs"))  # it lists both strands at one position
    assert (aml.coverage > 0).all(axis=1).sum() == 1003
    folder = shared("data/counts")
    apl = mn.io.read_count_tables(folder / "schoofs2013_apl_meth.tsv.gz", folder / "schoofs2013_apl_total.tsv.gz")
    assert (apl.coverage > 0).all(axis=1).sum() == 2430


def test_samples_are_joined_by_site_across_spellings(tmp_path):
    write(tmp_path, "007.cov", "chr10\t5\t5\t50\t1\t1\nchr2\t9\t9\t100\t2\t0\nchrM\t1\t1\t0\t0\t1\n")
    write(tmp_path, "s.2.cov", "MT\t1\t1\t100\t7\t0\n2\t9\t9\t0\t0\t3\n2\t4\t4\t0\t0\t1\n")
    counts = mn.io.read_counts(tmp_path)
    assert list(counts.columns) == ["007", "s.2"]
    assert list(counts.sites["chrom"]) == ["chr2", "chr2", "chr10", "chrM"]
    assert rows(counts) == [[4, 0, 0, 0, 1], [9, 2, 0, 2, 3], [5, 1, 0, 2, 0], [1, 0, 7, 1, 7]]
    assert rows(mn.io.read_counts(tmp_path / "*.cov")) == rows(counts)


def test_strands_merge_only_on_request(tmp_path):
    path = write(tmp_path, "a.txt", "1\t11\t+\t3\t1\tCG\tCGA\n1\t12\t-\t2\t2\tCG\tCGA\n1\t21\t-\t1\t0\tCG\tCGA\n")
    assert len(mn.io.read_counts([path])) == 3
    assert rows(mn.io.read_counts([path], merge_strands=True)) == [[11, 5, 8], [20, 1, 1]]
    with pytest.raises(mn.InputError, match="no strands"):
        mn.io.read_counts([write(tmp_path, "a.cov", FILES["a.bismark.cov"])], merge_strands=True)


def test_shifted_coordinates_are_pointed_out(tmp_path):
    paths = {"x": write(tmp_path, "x.cov", FILES["a.bismark.cov"])}
    paths["y"] = write(tmp_path, "y.cov", FILES["a.bismark.zero.cov"])
    with pytest.warns(mn.InputWarning, match="in another file"):
        mn.io.read_counts(paths)


GOOD = "chr1\t11\t11\t75\t3\t1\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty|not text"),
        ("chr1\t10\t11\t75\n", "no counts of reads"),
        (GOOD + "chr1\t31\t31\t75\t3", "truncated"),
        (GOOD + "chr1\t31\t31\t75\t3\t1\t9\n", "not Bismark coverage"),
        (GOOD + "chr1\t31\t31\t75\t3\t4\n", "disagree"),
        (GOOD + "chr1\t31\t31\t75\t0.75\t0.25\n", "row 2"),
        (GOOD + "chr1\t31\t31\t75\tthree\t1\n", "not Bismark coverage"),
        (GOOD + GOOD, "duplicate sites"),
        ("chr1\t11\t11\t0\t0\t0\n", "no CpG with reads"),
        ("cg1\t0.1\t0.2\t0.3\t0.4\n", "no known format"),
    ],
)
def test_bad_files(text, message, tmp_path):
    with pytest.raises(mn.InputError, match=message):
        mn.io.read_counts([write(tmp_path, "a.cov", text)])


def test_bad_lists_of_files(tmp_path):
    with pytest.raises(mn.InputError, match="no files"):
        mn.io.read_counts(tmp_path)
    with pytest.raises(mn.InputError, match="duplicate sample ids"):
        mn.io.read_counts([write(tmp_path, "a.cov", GOOD), write(tmp_path, "a.cov.gz", GOOD)])


def test_table_of_pairs(tmp_path):
    counts = mn.io.read_count_tables(write(tmp_path, "t.tsv", "id\ta\tb\nchr1:9\t1,2\tNA\nchr1:3\t10,20\t0,4\n"))
    assert rows(counts) == [[3, 10, 0, 20, 4], [9, 1, 0, 2, 0]]


@given(st.integers(0, 1000))
def test_tables_join_by_id_and_the_filter_follows_its_rule(seed):
    rng = np.random.default_rng(seed)
    counts, samples, _ = mn.simulate.rrbs_study(n_sites=60, n_controls=3, n_cases=3, rng=seed)
    tables = [counts.sites, counts.methylated.iloc[:, ::-1], counts.coverage.replace(0, np.nan)]
    shuffled = mn.Counts(*(table.iloc[rng.permutation(60)] for table in tables))
    kept = shuffled.filter(samples["group"], min_coverage=4, max_coverage=60, min_samples=1)
    usable = (counts.coverage >= 4) & (counts.coverage <= 60)
    expected = counts.ratios().where(usable)[usable.T.groupby(samples["group"]).any().all()]
    assert list(kept.index) == list(expected.index)
    assert_close(kept.ratios(), expected)


def test_bad_counts():
    counts = mn.simulate.rrbs_study(n_sites=100).counts
    sites, x, n = counts.sites, counts.methylated, counts.coverage
    for tables, message in [
        ((sites, n, x), "more reads are methylated"),
        ((sites, counts.ratios(), n), "whole numbers"),
        ((sites, -x, n), "whole numbers"),
        ((sites, x.iloc[1:], n), "rows of the methylated counts differ"),
        ((sites, x.iloc[:, 1:], n), "columns of the methylated counts differ"),
        ((sites.assign(position=5), x, n), "duplicate sites"),
        ((sites.assign(position=np.nan), x, n), "needs a chromosome"),
        ((sites.assign(chrom=["chr1", "1"] * 50), x, n), "two ways"),
        ((sites.drop(columns="chrom"), x, n), "'chrom' and 'position'"),
    ]:
        with pytest.raises(mn.InputError, match=message):
            mn.Counts(*tables)
    with pytest.raises(mn.InputError, match="No site has"):
        counts.filter(min_coverage=499)
    with pytest.warns(mn.InputWarning, match="Nearly empty: 'case20'"):
        summary = mn.Counts(sites, x.assign(case20=0), n.assign(case20=0)).summary()
    assert_close(
        summary.iloc[0],
        [(n.iloc[:, 0] > 0).sum(), n.iloc[:, 0].replace(0, np.nan).mean(), x.sum().iloc[0] / n.sum().iloc[0]],
        rtol=1e-12,
    )
    assert pd.isna(summary.loc["case20", "methylation"])
