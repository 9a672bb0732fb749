"""Detection p-values, call rates, ChAMP's filters, clipping and M-values."""

from functools import partial

import numpy as np
import pandas as pd

from methnb.core import Betas, Matrix, walk
from methnb.errors import InputError, count
from methnb.preprocess._probes import Annotation, Excluded, keep_probes
from methnb.preprocess._work import Work, check_share


def clip(betas: Betas, *, epsilon: float = 1e-6) -> pd.DataFrame:
    """Bring betas into [epsilon, 1 - epsilon], so that their logarithms are finite.

    >>> clip(pd.DataFrame({"s1": [0.0, 0.5]})).attrs["notes"]
    ['Clipped 1 value to [1e-06, 1 - 1e-06].']
    """
    clip_values(work := Work(betas), epsilon)
    return work.frame()


def m_values(betas: Betas, *, epsilon: float = 1e-6) -> pd.DataFrame:
    """log₂(β / (1 - β)) after `clip`. For bulk tests and plots: deconvolution and csDM need betas.

    >>> m_values(pd.DataFrame({"s1": [0.5, 0.8]}))["s1"].round(6).tolist()
    [0.0, 2.0]
    """
    clip_values(work := Work(betas), epsilon)
    for _, block in work.blocks():
        block[:] = np.log2(block / (1 - block.astype(float)))
    work.notes.append(f"Converted betas to M-values; clipped ones lie at ±{np.log2(1 / epsilon - 1):.1f}.")
    return work.frame()


def mask_detection(betas: Betas, detection_p: Betas, *, threshold: float = 0.01) -> pd.DataFrame:
    """Make missing the betas whose detection p-value is above `threshold`, or is itself missing.

    >>> mask_detection(pd.DataFrame({"s1": [0.2, 0.5]}), pd.DataFrame({"s1": [0.0, 0.3]}))["s1"].tolist()
    [0.2, nan]
    """
    mask_values(work := Work(betas), detection_p, threshold)
    return work.frame()


def filter_call_rate(betas: Betas, *, samples: float = 0.95, probes: float = 0.9) -> pd.DataFrame:
    """Drop the samples whose share of observed values is below `samples`, and then such probes among the rest.

    >>> filter_call_rate(pd.DataFrame({"s1": [0.2, 0.5], "s2": [0.3, None]}), samples=0.5).shape
    (1, 2)
    """
    sample_call_rate(work := Work(betas), samples)
    probe_call_rate(work, probes)
    return work.frame()


def champ_filter(
    betas: Betas,
    detection_p: Betas,
    *,
    beads: Betas | None = None,
    annotation: Annotation = None,
    exclude: Excluded = (),
    threshold: float = 0.01,
    probe_cutoff: float = 0.0,
) -> pd.DataFrame:
    """ChAMP's filters, in its order, without imputation.

    It drops samples in which 10% of probes reach the detection `threshold`; probes that exceed it in more than the
    share `probe_cutoff` of samples (by default in any, so the loss grows with the cohort); probes with under 3 `beads`
    in 5% of samples; probes that are not CpGs; those in `exclude` (ChAMP's are the lists of Zhou 2017 and Nordlund
    2013); and, given an `annotation`, X and Y. Betas of 0 and 1 then become the nearest others in the matrix.

    >>> betas = pd.DataFrame({"s1": [0.0, 0.2, 0.5]}, ["cg01", "cg02", "ch.1.3R"])
    >>> champ_filter(betas, betas * 0)["s1"].to_dict()
    {'cg01': 0.2, 'cg02': 0.2}
    """
    champ(work := Work(betas), detection_p, beads, annotation, exclude, threshold, probe_cutoff)
    return work.frame()


def clip_values(work: Work, epsilon: float) -> None:
    if not (0 < epsilon < 0.5 and work.values.dtype.type(1 - epsilon) < 1):
        raise InputError(f"epsilon must be below 0.5 and keep 1 - epsilon below 1 in {work.values.dtype}: {epsilon}.")
    changed = 0
    for _, block in work.blocks():
        changed += int(np.count_nonzero((block < epsilon) | (block > 1 - epsilon)))
        np.clip(block, epsilon, 1 - epsilon, out=block)
    work.notes.append(f"Clipped {count(changed, 'value')} to [{epsilon:g}, 1 - {epsilon:g}].")


def mask_values(work: Work, detection_p: Betas, threshold: float) -> None:
    pvalues, threshold = _detection(work, detection_p, threshold)
    masked = 0
    for rows, block in work.blocks():
        failed = ~(_checked(pvalues.piece(rows.start, rows.stop).view()) <= threshold) & ~np.isnan(block)
        block[failed] = np.nan
        masked += int(np.count_nonzero(failed))
    if masked > work.values.size / 2:
        raise InputError(
            f"{masked / work.values.size:.0%} of the detection p-values are above {threshold:g}. Raise the threshold, "
            "or check that these are p-values and not betas or 1 - p."
        )
    share = masked / work.values.size
    work.notes.append(f"Made {count(masked, 'value')} ({share:.2%}) missing for a detection p above {threshold:g}.")


def sample_call_rate(work: Work, least: float) -> None:
    rates = (len(work.index) - work.missing()[1]) / len(work.index)
    work.drop_samples(rates < check_share("A call rate", least), f"with a call rate below {least:g}")


def probe_call_rate(work: Work, least: float) -> None:
    rates = (len(work.columns) - work.missing()[0]) / len(work.columns)
    work.drop_probes(rates < check_share("A call rate", least), f"with a call rate below {least:g}")


def champ(
    work: Work,
    detection_p: Betas,
    beads: Betas | None,
    annotation: Annotation,
    exclude: Excluded,
    threshold: float,
    probe_cutoff: float,
) -> None:
    check_share("probe_cutoff", probe_cutoff)
    pvalues, limit = _detection(work, detection_p, threshold)
    reached = walk(partial(_failures, limit), pvalues, sums=1)[1]
    bad = reached / len(work.index) >= 0.1
    work.drop_samples(bad, f"in which 10% of probes have a detection p of {threshold:g} or more")
    failures = walk(partial(_failures, limit), pvalues.select(columns=np.flatnonzero(~bad)), sums=1)[0]
    where = f"over {100 * probe_cutoff:g}% of samples" if probe_cutoff else "any sample"
    work.drop_probes(failures > probe_cutoff * len(work.columns), f"with a detection p above {threshold:g} in {where}")
    if beads is None:
        work.notes.append("Applied no bead filter, for want of bead counts.")
    else:
        (few,) = walk(_few_beads, work.align(beads, "bead counts", "min"))
        work.drop_probes(few >= 0.05 * len(work.columns), "with under 3 beads in 5% of samples")
    placed = isinstance(annotation, pd.DataFrame) or bool(annotation)
    if not placed:
        work.notes.append("Kept chromosomes X and Y, for want of an annotation.")
    kept = keep_probes(
        work.index, annotation=annotation, autosomes=placed, cg_only=True, exclude=exclude, notes=work.notes
    )
    work.keep(work.index.isin(kept))
    low = min(block.min(where=block > 0, initial=1) for _, block in work.blocks())
    high = max(block.max(where=block < 1, initial=0) for _, block in work.blocks())
    changed = 0
    for _, block in work.blocks():
        changed += int(np.count_nonzero((block <= 0) | (block >= 1)))
        block[block <= 0], block[block >= 1] = low, high
    work.notes.append(f"Replaced {count(changed, 'beta')} of 0 or 1 by the nearest other value.")


def _detection(work: Work, detection_p: Betas, threshold: float) -> tuple[Matrix, float]:
    """The aligned p-values, and the threshold at their precision, so that a stored 0.01 equals 0.01."""
    pvalues = work.align(detection_p, "detection p-values", "max")
    check_share("The detection threshold", threshold)
    return pvalues, float(np.float32(threshold)) if pvalues.values.dtype == np.float32 else threshold


def _checked(p: np.ndarray) -> np.ndarray:
    if np.fmin.reduce(p, axis=None) < 0 or np.fmax.reduce(p, axis=None) > 1:
        raise InputError("Detection p-values must lie between 0 and 1. Give the p-values, not logarithms or signals.")
    return p


def _failures(threshold: float, p: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How often each probe exceeds the threshold, and how often each sample reaches it."""
    return (~(_checked(p) <= threshold)).sum(axis=1), (~(p < threshold)).sum(axis=0)


def _few_beads(beads: np.ndarray) -> tuple[np.ndarray]:
    return ((~(beads >= 3)).sum(axis=1),)
