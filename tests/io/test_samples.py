import numpy as np
import pandas as pd
import pytest
from support import shared

import methnb as mn

CLEAN = "id,group,age,dose\n007,None,61,0.5\n008,Caïn,NA,1.25\n010,None,35,2\n1e5,Caïn,47,0\n"
EXPECTED = {
    "group": ["None", "Caïn", "None", "Caïn"],
    "age": [61, np.nan, 35, 47],
    "dose": [0.5, 1.25, 2, 0],
}


def assert_is_sheet(sheet):
    assert list(sheet.index) == ["007", "008", "010", "1e5"]
    np.testing.assert_equal(sheet.to_dict("list"), EXPECTED)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace(",", ";").replace(".", ",").encode("cp1252"),
        CLEAN.replace(",", " , ").replace("\n", "\n,,,\n\n").encode(),
        CLEAN.removeprefix("id,").encode(),
        f"Samples of the pilot\n{CLEAN}".encode(),
        f"Pilot study, first wave, final version, March 2020\n{CLEAN}".encode(),
        f"[Header],,,\nDate,today,,\n,,,\n[Data],,,\n{CLEAN}".encode(),
        "\n".join(f"{number or ''},{line}" for number, line in enumerate(CLEAN.split())).encode(),
    ],
)
def test_sheets_as_people_save_them(tmp_path, content):
    (tmp_path / "s.csv").write_bytes(content)
    assert_is_sheet(mn.io.read_samples(tmp_path / "s.csv"))


def test_a_workbook_with_a_title(tmp_path):
    table = pd.DataFrame({"id": ["007", "008", "010", "1e5"], **EXPECTED})
    with pd.ExcelWriter(tmp_path / "s.xlsx") as book:
        table.to_excel(book, sheet_name="pilot", index=False, startrow=2)
        book.sheets["pilot"]["A1"] = "Samples"
        table[:2].to_excel(book, sheet_name="other", index=False)
    assert_is_sheet(mn.io.read_samples(f"{tmp_path}/s.xlsx:pilot"))
    with pytest.raises(mn.InputError, match="'pilot', 'other'"):
        mn.io.read_samples(tmp_path / "s.xlsx")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "007,None,1,1", "duplicate sample ids.*007"),
        (CLEAN[:-6], "truncated"),
        (CLEAN.replace("dose", "age"), "duplicate column names"),
        (CLEAN.replace("010", ""), "no sample id"),
        ("id,group\n", "no rows"),
    ],
)
def test_bad_sheets_are_refused(tmp_path, content, message):
    (tmp_path / "s.csv").write_text(content, "utf-8")
    with pytest.raises(mn.InputError, match=message):
        mn.io.read_samples(tmp_path / "s.csv")


def test_the_id_column_is_the_one_that_matches_unless_two_do(tmp_path):
    (tmp_path / "s.csv").write_text("name,array,partner\nx,a,b\ny,b,a\n")
    with pytest.raises(mn.InputError, match="id_column"):
        mn.io.read_samples(tmp_path / "s.csv", ids=pd.Index(["a", "b"]))
    assert mn.io.read_samples(tmp_path / "s.csv", id_column="array").loc["a", "name"] == "x"


def test_fractions_either_way_round(tmp_path):
    fractions = pd.DataFrame({"A": [0.2, 0.4, 1], "B": [0.8, 0.6, 0]}, ["01", "02", "03"])
    for table in (fractions, fractions.T):
        table.to_csv(tmp_path / "f.csv")
        assert mn.io.read_fractions(tmp_path / "f.csv", ids=fractions.index).to_dict() == fractions.to_dict()


def test_fractions_beside_remarks_but_not_with_a_spoilt_cell(tmp_path):
    (tmp_path / "f.csv").write_text("id,A,B,remark\ns1,0.25,0.75,checked\ns2,0.5,0.5,\n")
    assert mn.io.read_fractions(tmp_path / "f.csv").to_dict("list") == {"A": [0.25, 0.5], "B": [0.75, 0.5]}
    (tmp_path / "f.csv").write_text("id,A,B\ns1,0.25,0.75\ns2,about 0.5,0.5\ns3,0.5,0.5\n")
    with pytest.raises(mn.InputError, match="'A' is not numeric: it holds 'about 0"):
        mn.io.read_fractions(tmp_path / "f.csv")


def test_a_spreadsheet_error_is_no_level():
    with pytest.raises(mn.InputError, match="'dose' holds the spreadsheet error '#DIV/0!'"):
        mn.core.variables.as_variable(pd.Series(["0", "1", "2", "#DIV/0!"], name="dose"), [])


def test_real_illumina_sheets():
    sheet = mn.io.read_samples(shared("data/formats/illumina/SampleSheet.csv"))
    assert len(sheet) == 6
    assert sheet.loc["GroupB_3", ["age", "status", "Sentrix_Name"]].tolist() == [83, "cancer", "5723646052_R05C02"]
    path = shared("data/formats/illumina/GSE69852_samplesheet.csv")
    assert mn.io.read_samples(path).shape == (6, 4)
    assert (
        mn.io.read_samples(path, ids=pd.Index(["X9247377085_R04C02"])).loc["9247377085_R04C02", "GSM_ID"]
        == "GSM1711363"
    )


def test_real_geo_samples():
    sheet = mn.io.read_samples(shared("data/cohorts/metadata_GSE42861.tsv"))
    assert sheet.loc["GSM1051525", "age:ch1"] == 67
    assert sheet["smoking status:ch1"].isna().sum() == 2
    assert mn.io.read_samples(shared("data/formats/geo/geo_dnam_test_file")).index[0] == "GSM1009660"
