"""Named steps, run in order on one copy of the betas."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from methnb.core import Betas
from methnb.errors import InputError, choose
from methnb.preprocess import _bmiq, _filters, _knn
from methnb.preprocess._probes import Annotation, Excluded, annotation_column, keep_probes, listed_probes
from methnb.preprocess._work import Work

STEPS = {
    "clip": "clipping of betas away from 0 and 1",
    "bmiq": "BMIQ normalisation",
    "detection": "masking by detection p-value",
    "sample_call_rate": "removal of samples by call rate",
    "probe_call_rate": "removal of probes by call rate",
    "impute": "imputation from the 10 nearest probes",
    "champ": "ChAMP's filters",
    "autosomes": "removal of chromosomes X and Y",
    "cg_only": "removal of probes that are not CpGs",
    "exclude": "removal of listed probes",
}
RECIPES = {
    "csdm": ("clip", "bmiq", "detection", "sample_call_rate", "probe_call_rate", "impute"),
    "hobotnica": ("champ", "bmiq"),
}


def check_steps(steps: str | Sequence[str]) -> list[str]:
    """The steps as a list, with the names of recipes spelt out; an unknown name is refused."""
    known = {**{step: (step,) for step in STEPS}, **RECIPES}
    names = [steps] if isinstance(steps, str) else steps
    return [step for name in names for step in choose("preprocessing step", name, known)]


def recipe(
    betas: Betas,
    steps: str | Sequence[str],
    *,
    detection_p: Betas | None = None,
    beads: Betas | None = None,
    annotation: Annotation = None,
    exclude: Excluded = (),
    detection_threshold: float = 0.01,
    sample_call_rate: float = 0.95,
    probe_call_rate: float = 0.9,
    epsilon: float = 1e-6,
    rng: int | np.random.Generator = 0,
) -> pd.DataFrame:
    """Run `STEPS` or `RECIPES` by name, in the given order, with memory for one more copy of the betas.

    "detection" and "champ" need `detection_p`. "bmiq" and "autosomes" need an `annotation`: "450k", "epic", a file or
    a table. The study behind the recipe "csdm" used `detection_threshold=1e-16`.

    >>> betas = pd.DataFrame({"s1": [0.0, 0.4, 0.5], "s2": [0.1, 0.3, None]}, ["cg01", "cg02", "cg03"])
    >>> recipe(betas, ["clip", "probe_call_rate"]).attrs["notes"][1:]
    ['Clipped 1 value to [1e-06, 1 - 1e-06].', 'Dropped 1 of 3 probes with a call rate below 0.9.']
    """
    steps = check_steps(steps)
    # Whatever a late step lacks is refused before the slow ones run.
    if detection_p is None and {"detection", "champ"} & set(steps):
        raise InputError("The steps 'detection' and 'champ' need detection p-values. Give them, or leave the step out.")
    listed = listed_probes(exclude)
    if "exclude" in steps and listed.empty:
        raise InputError("The step 'exclude' needs a list of probes, or a file of them.")
    if "autosomes" in steps:
        annotation_column(annotation, "chrom")
    types = annotation_column(annotation, "type") if "bmiq" in steps else None
    work = Work(betas)

    def keep(**options: Any) -> None:
        work.keep(work.index.isin(keep_probes(work.index, annotation=annotation, notes=work.notes, **options)))

    run: dict[str, Callable[[], None]] = {
        "clip": lambda: _filters.clip_values(work, epsilon),
        "bmiq": lambda: _bmiq.normalise(work, types),
        "detection": lambda: _filters.mask_values(work, detection_p, detection_threshold),
        "sample_call_rate": lambda: _filters.sample_call_rate(work, sample_call_rate),
        "probe_call_rate": lambda: _filters.probe_call_rate(work, probe_call_rate),
        "impute": lambda: _knn.impute(work, rng=rng),
        "champ": lambda: _filters.champ(work, detection_p, beads, annotation, listed, detection_threshold, 0),
        "autosomes": lambda: keep(autosomes=True),
        "cg_only": lambda: keep(cg_only=True),
        "exclude": lambda: keep(exclude=listed),
    }
    for step in steps:
        run[step]()
    return work.frame()
