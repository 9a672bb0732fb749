"""Real data that come with the package; bundled/NOTICE has their licences."""

from pathlib import Path

import pandas as pd

BUNDLED = Path(__file__).with_name("bundled")


def _betas(name: str) -> pd.DataFrame:
    """They are stored as integer ten-thousandths."""
    return pd.read_parquet(BUNDLED / f"{name}.parquet") / 10_000


def blood_baseline() -> pd.DataFrame:
    """Whole blood, 450k array: 20,000 CpGs x 10 samples of GSE41169 (Horvath et al. 2012), quantile-normalised."""
    return _betas("blood_baseline")


def cortex() -> tuple[pd.DataFrame, pd.DataFrame]:
    """Frontal cortex on the 450k array: betas (7,503 CpGs x 100) and samples of GSE74193 (Jaffe et al. 2016).

    The samples have `age` in years, and a `group`: prenatal, young (under 20) or adult. Every one of these CpGs
    correlates with age, so the set has no null CpGs.
    """
    return _betas("cortex"), pd.read_csv(BUNDLED / "cortex_samples.csv", index_col="sample")
