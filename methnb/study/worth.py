"""What a study's result is worth: the effects that it could detect, and its calls under permuted labels."""

from collections.abc import Mapping
from typing import Any

from methnb import csdm, evaluate
from methnb.errors import count
from methnb.evaluate.power import EPIC_THRESHOLD
from methnb.plot import adaptive as plots
from methnb.plot.style import panels
from methnb.report import Report, join
from methnb.study.citations import title
from methnb.study.plan import Analysis

PERMUTED_VALUES = 2 * 10**6  # betas in each permuted run


def power_section(report: Report, analysis: Analysis) -> None:
    """The smallest detectable effect in each cell type, and how it falls with more samples."""
    if len(analysis.design.tested) > 1:
        report.text("Detectable effects are given for single contrasts, not for an omnibus test.")
        return
    data = analysis.samples, analysis.fractions
    sd = evaluate.residual_sd(analysis.betas, *data, **analysis.model)
    table = evaluate.detectable_effects(*data, sd=sd, **analysis.model)
    types = table.drop(index="bulk").sort_values("detectable")
    (best, least), (worst, most) = ((types.index[at], types["detectable"].iloc[at]) for at in (0, -1))
    hopeless = types.index[~types["possible"]]
    report.finding(
        f"{analysis.prefix}For a typical CpG, CellDMC's test can detect a change of {least:.2g} in {best}, but needs "
        f"{most:.2g} in {worst} (80% power at p < {EPIC_THRESHOLD:g})."
        + (f" No possible change would be found in {join(hopeless)}." if len(hopeless) else "")
        + " Where a type has no calls, smaller effects are not ruled out."
    )
    caption = (
        f"The smallest change in beta that the study detects ({analysis.label}), at the median residual SD of "
        f"{sd:.3f}. A change in one type becomes visible in bulk before it can be assigned to that type."
    )
    report.table(table, f"detectable{analysis.suffix}", caption, rows=25)
    caption = "The detectable change in studies of other sizes, with fractions like these. Lower is better."
    curve = evaluate.planning_curve(*data, sd=sd, **analysis.model)
    report.figure(plots.planning(curve, title=""), f"planning{analysis.suffix}", caption)


def permutation_section(
    report: Report, analysis: Analysis, results: Mapping[str, Any], permutations: int, alpha: float, seed: int
) -> None:
    """Rerun the first two methods with shuffled labels, where every call is false."""
    names = [name for name in results if name in csdm.METHODS and name != "hire"][:2]
    if not permutations or not names:
        report.text("No labels were permuted.")
        return
    figure, grid = panels(len(names), height=3)
    size = max(PERMUTED_VALUES // len(analysis.samples), 1000)
    options = {"permutations": permutations, "alpha": alpha, "max_cpgs": size, "within": analysis.subject, "rng": seed}
    for ax, name in zip(grid, names, strict=True):
        data = analysis.betas, analysis.samples, analysis.fractions
        check = evaluate.permutation_check(csdm.METHODS[name], *data, **options, **analysis.model)
        plots.permutations(check, ax, title=title(name))
        real, shuffled = check.calls.iloc[0, -1], check.calls.iloc[1:, -1]
        sentence = (
            f"{analysis.prefix}With permuted labels, {title(name)} makes {shuffled.mean():,.1f} calls on average, "
            f"against {real:,} with the real ones ({count(check.n_sites, 'CpG')}; {(shuffled > 0).sum()} of "
            f"{count(permutations, 'permutation')} gave any call)."
        )
        report.text(sentence)
        if real and shuffled.mean() > 2 * alpha * real:
            report.caution(f"{sentence} More of its calls may be false than the level says.")
    caption = (
        "Calls with the real labels (diamonds) and with each permutation of them (dots). Permuted labels show whether "
        "the noise alone yields calls; they cannot reveal confounding."
    )
    report.figure(figure, f"permutations{analysis.suffix}", caption)
    report.methods(f"The tests were repeated with {count(permutations, 'permutation')} of the phenotype.")
