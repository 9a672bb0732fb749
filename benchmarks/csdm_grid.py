"""Li and Kuan's 450k grid at full size, with HIRE held to a budget of CPU time."""

import argparse
from pathlib import Path

import pandas as pd

from methnb import evaluate
from methnb.datasets.download import cache_folder
from methnb.evaluate.csdm_grid import ENSEMBLES, PAPER_METHODS

GRID = {"n_samples": [100, 200], "snr": [7, 9, 11, 13, 15]}
REPLICATES = 50


def scores(hire_replicates: int, folder: Path) -> pd.DataFrame:
    options = {"fewer": {"hire": hire_replicates}, "ensembles": list(ENSEMBLES), "checkpoints": folder}
    return evaluate.run_grid("450k", PAPER_METHODS, replicates=REPLICATES, **options, **GRID)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hire-minutes", type=float, default=30, help="no replicate of HIRE starts after these")
    parser.add_argument("--folder", type=Path, default=cache_folder() / "grids", help="for finished studies")
    options = parser.parse_args()
    for replicates in range(1, REPLICATES + 1):
        table = scores(replicates, options.folder)
        hire = table.query("method == 'hire' and cell_type == 'Epi'")
        if hire["seconds"].sum() > 60 * options.hire_minutes:
            break
    print(
        f"HIRE: {replicates} replicates in {hire['seconds'].sum() / 60:.0f} CPU minutes; a median of "
        f"{hire['iterations'].median():.0f} iterations; {hire['converged'].mean():.0%} converged."
    )
    print("CPU seconds:", table.query("cell_type == 'Epi'").groupby("method")["seconds"].sum().round().to_dict())
    parts = evaluate.fdr_beside_paper(table), evaluate.mean_scores(table), evaluate.paper_findings(table)
    for part in parts:
        print(part.to_string(float_format="{:.4f}".format), end="\n\n")


if __name__ == "__main__":
    main()
