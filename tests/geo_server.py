"""A stand-in for GEO on loopback, which serves given betas in the layouts of the real series.

A test module asks for it with `pytest_plugins = ["geo_server"]`, and then:

    def test_something(geo_server):
        ids = geo_server.publish("GSE110554", betas, samples)  # the columns of `samples` become the keys

The fixture points METHNB_GEO at the server and METHNB_CACHE at an empty folder; subprocesses inherit both.
"""

import gzip
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pandas as pd
import pytest

HM450, EPIC = "GPL13534", "GPL21145"
ON_450K = {"GSE42861", "GSE40699", "GSE77797"}
SEVERAL_PLATFORMS = {"GSE122126", "GSE111165"}
WITHOUT_IDATS = {"GSE251780"}

# Series whose matrix has no rows: the file with the betas, its separator, and the headers of its first column, of a
# sample's betas and of its detection p-values.
IN_BLOCKS = (",", "ID_REF", "{chip}", "{chip}_Detection_P_value")
SUPPLEMENTS = {
    ("GSE251780", EPIC): (
        "Mokhtari_MatrixProcessed_AverageAndPvalue.txt.gz", "\t", "ID_REF", "{title}", "{title}.Detection.Pval",
    ),
    ("GSE140038", EPIC): ("NormalizedBetaNoob.csv.gz", ",", "", "X{chip}", None),
    ("GSE111165", EPIC): ("data_processed_detection_p_val_EPIC.csv.gz", *IN_BLOCKS),
    ("GSE111165", HM450): ("data_processed_detection_p_val_450k.csv.gz", *IN_BLOCKS),
    ("GSE167998", EPIC): ("matrix_processed.txt.gz", "\t", "ID_REF", "{chip}", "{chip}.Detection.Pval"),
}  # fmt: skip


class Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        fault = self.server.faults.pop(0) if self.server.faults else None
        if fault is None:
            return super().do_GET()
        if isinstance(fault, int):
            return self.send_error(fault)
        whole = Path(self.translate_path(self.path)).read_bytes()
        self.send_response(200)
        if fault == "cut":
            self.send_header("Content-Length", str(len(whole)))
        self.end_headers()
        self.wfile.write(b"<html>Down for maintenance</html>" if fault == "page" else whole[: len(whole) * 2 // 3])

    def log_message(self, *_):
        pass


class GeoServer(ThreadingHTTPServer):
    """`requests` lists the paths asked for. `faults` spoil the next answers, one each: an HTTP status, "cut" (the
    connection drops), "cut unnoticed" (the same, with no length announced), "page" (HTML with status 200) or None.
    """

    def __init__(self, root):
        super().__init__(("127.0.0.1", 0), partial(Handler, directory=str(root)))
        self.root, self.requests, self.faults = Path(root), [], []
        self.url = f"http://127.0.0.1:{self.server_port}/geo"
        self.published = 0
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def path(self, accession, folder, name):
        path = self.root / "geo" / "series" / f"{accession[:-3]}nnn" / accession / folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def publish(self, accession, betas, samples, *, platform=None, detection_p=None):
        """Serve a series, and return the GSM id of each sample. Its ids in `samples` become the titles."""
        platform = platform or (HM450 if accession in ON_450K else EPIC)
        numbers = range(self.published, self.published + len(samples))
        self.published += len(samples)
        ids = pd.Series([f"GSM{1051525 + n}" for n in numbers], samples.index)
        chips = pd.Series([f"{201868500150 + n // 8}_R0{n % 8 + 1}C01" for n in numbers], samples.index)
        supplement = SUPPLEMENTS.get((accession, platform))
        table = betas[samples.index].set_axis(ids, axis=1).iloc[: 0 if supplement else None]
        stem = f"{accession}-{platform}" if accession in SEVERAL_PLATFORMS else accession
        with gzip.open(self.path(accession, "matrix", f"{stem}_series_matrix.txt.gz"), "wt", 1) as file:
            file.write(header(accession, platform, samples, ids, chips, supplement))
            table.set_axis([f'"{cpg}"' for cpg in table.index]).round(6).to_csv(file, sep="\t", header=False, quoting=3)
            file.write("!series_matrix_table_end\n")
        if supplement:
            name, separator, corner, value, pvalue = supplement
            order = samples.index[::-1]  # nothing may rest on the order of the series matrix
            columns = {value.format(title=s, chip=chips[s]): betas[s].round(6) for s in order}
            if pvalue:
                pvalues = betas * 0 if detection_p is None else detection_p
                columns |= {pvalue.format(title=s, chip=chips[s]): pvalues[s] for s in order}
            table = pd.DataFrame(columns).rename_axis(corner)
            if pvalue and separator == "\t":  # each sample's two columns are neighbours
                table = table.iloc[:, [i + shift for i in range(len(order)) for shift in (0, len(order))]]
            packing = {"method": "gzip", "compresslevel": 1}
            table.to_csv(self.path(accession, "suppl", f"{accession}_{name}"), sep=separator, compression=packing)
        return ids

    def close(self):
        self.shutdown()
        self.server_close()
        shutil.rmtree(self.root, ignore_errors=True)


def header(accession, platform, samples, ids, chips, supplement):
    """A series matrix up to the first row of its table. Missing keys leave the rows ragged, as in GEO."""
    site = "ftp://ftp.ncbi.nlm.nih.gov/geo"
    files = ["RAW.tar", *(supplement[:1] if supplement else ())]
    cells = [[f"{key}: {value}" for key, value in row.dropna().items()] for _, row in samples.astype(object).iterrows()]
    idats = [
        [f"{site}/samples/{gsm[:-3]}nnn/{gsm}/suppl/{gsm}_{chips[s]}_{colour}.idat.gz" for s, gsm in ids.items()]
        for colour in ("Grn", "Red")
    ]
    rows = [
        ("!Series_title", ["A stand-in for tests"]),
        ("!Series_geo_accession", [accession]),
        *(
            ("!Series_supplementary_file", [f"{site}/series/{accession[:-3]}nnn/{accession}/suppl/{accession}_{name}"])
            for name in files
        ),
        ("!Series_platform_id", [platform]),
        ("", []),
        ("!Sample_title", samples.index),
        ("!Sample_geo_accession", ids),
        ("!Sample_organism_ch1", ["Homo sapiens"] * len(ids)),
        *(
            ("!Sample_characteristics_ch1", [row[i] if i < len(row) else "" for row in cells])
            for i in range(samples.shape[1])
        ),
        ("!Sample_platform_id", [platform] * len(ids)),
        *(
            ("!Sample_supplementary_file", row)
            for row in ([["NONE"] * len(ids)] if accession in WITHOUT_IDATS else idats)
        ),
        ("!series_matrix_table_begin", []),
        ('"ID_REF"', ids),
    ]
    return "".join("\t".join([name, *(f'"{value}"' for value in values)]) + "\n" for name, values in rows)


@pytest.fixture
def geo_server(tmp_path, monkeypatch):
    server = GeoServer(tmp_path / "served")
    monkeypatch.setenv("METHNB_GEO", server.url)
    monkeypatch.setenv("METHNB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield server
    server.close()
