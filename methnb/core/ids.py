"""Ids of samples and CpGs: their checks, and the one join."""

import re
from collections import Counter
from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from methnb.errors import InputError, count, listing, warn

PROBE = re.compile(r"(cg\d+|ch\.\w+\.\w+|rs\d+|nv-[\w.-]+)(_[TB][CO]\d+)?", re.IGNORECASE)
EPIC_V2_SUFFIX = r"_[TB][CO][12]\d+$"


def looks_like_probes(ids: pd.Index) -> bool:
    """Whether most of the first ids are those of Infinium probes."""
    first = ids[:200]
    return 2 * sum(bool(PROBE.fullmatch(str(name).strip())) for name in first) > len(first)


def check_unique(ids: pd.Index, what: str, cure: str = "Rename or remove the repeats.") -> None:
    """Refuse missing or repeated ids."""
    if not isinstance(ids, pd.MultiIndex) and ids.hasnans:
        raise InputError(f"Some {what} are missing (at position {np.flatnonzero(ids.isna())[0] + 1}). Fill them in.")
    if not ids.is_unique:
        raise InputError(f"There are duplicate {what}: {listing(ids[ids.duplicated()].unique())}. {cure}")


def _plain(name: str) -> str:
    """An id without case, and without what R's `make.names` changes."""
    return re.sub(r"\W", ".", re.sub(r"^x(?=[\d\W_])|^'", "", name.strip().casefold()))


def _accession(name: str) -> str:
    """GEO names a sample's files after its accession: GSM1051525_7800246024_R01C01 is GSM1051525."""
    return re.sub(r"^(gsm\d+)_.*", r"\1", name.strip().casefold())


_SPELLINGS: tuple[Callable[[str], str], ...] = (str, _plain, _accession)


def match_ids(wanted: pd.Index, available: pd.Index) -> np.ndarray:
    """The position in `available` of each wanted id, or -1.

    Ids that find no equal are compared again without R's mangling, then by GEO accession. Such a match must be the
    only one on both sides.

    >>> match_ids(pd.Index(["X2039_R01C01", "a.b", "c"]), pd.Index(["a-b", "2039_R01C01"]))
    array([ 1,  0, -1])
    """
    if wanted.equals(available):
        return np.arange(len(wanted))
    positions = np.full(len(wanted), -1)
    left, right = dict(enumerate(map(str, wanted.tolist()))), dict(enumerate(map(str, available.tolist())))
    for spell in _SPELLINGS:
        keys, offered = ({i: spell(name) for i, name in side.items()} for side in (left, right))
        asked, offers = Counter(keys.values()), Counter(offered.values())
        place = {key: i for i, key in offered.items() if offers[key] == 1}
        for i, key in keys.items():
            if asked[key] == 1 and key in place:
                if spell is _accession and key not in (left[i].casefold(), right[place[key]].casefold()):
                    continue  # two different files of one accession
                positions[i] = place[key]
                del left[i], right[place[key]]
    return positions


def join_samples(ids: pd.Index, tables: Mapping[str, pd.DataFrame], notes: list[str]) -> list[pd.DataFrame]:
    """Each table's rows for the samples that the data (`ids`) and all tables share, ordered and spelt as `ids`."""
    found = []
    for what, table in tables.items():
        if not isinstance(table, pd.DataFrame):
            raise InputError(f"The {what} must be a DataFrame indexed by sample id, not {type(table).__name__}.")
        check_unique(table.index, f"sample ids in the {what}")
        check_unique(table.columns, f"column names in the {what}")
        positions = match_ids(ids, table.index)
        _account_for(ids, table, positions, what, notes)
        found.append(positions)
    shared = np.all(np.array(found) >= 0, axis=0)
    return [table.iloc[at[shared]].set_axis(ids[shared]) for table, at in zip(tables.values(), found, strict=True)]


def _account_for(ids: pd.Index, table: pd.DataFrame, positions: np.ndarray, what: str, notes: list[str]) -> None:
    matched = positions >= 0
    if not matched.any():
        if looks_like_probes(ids):
            cure = "The betas must be CpGs x samples: transpose them."
        elif (match_ids(ids, table.columns) >= 0).any():
            cure = f"The {what} must have one row for each sample: transpose that table."
        else:
            cure = f"Index the {what} by the same sample ids."
        raise InputError(
            f"The data and the {what} share no sample id. The data have {listing(ids, 3)}, and the {what} "
            f"{listing(table.index, 3)}. {cure}"
        )
    if not matched.all():
        warn(notes, f"Dropped {count((~matched).sum(), 'sample')} not in the {what}: {listing(ids[~matched])}.")
    if len(unused := table.index.delete(positions[matched])):
        notes.append(f"Ignored {count(len(unused), 'row')} of the {what} with no data: {listing(unused)}.")
    pairs = zip(ids[matched].tolist(), table.index[positions[matched]].tolist(), strict=True)
    if respelt := [(ours, theirs) for ours, theirs in pairs if str(ours) != str(theirs)]:
        notes.append(
            f"Matched {count(len(respelt), 'sample id')} that the {what} spelt differently (by case, R's name "
            f"mangling or a suffix to the GEO accession), such as {respelt[0][0]!r} and {respelt[0][1]!r}."
        )


def probe_cpgs(ids: pd.Index) -> pd.Series:
    """The CpG that each probe measures: its id without an EPICv2 suffix.

    >>> probe_cpgs(pd.Index(["cg00002033_TC11", "cg00002033_TC12"])).tolist()
    ['cg00002033', 'cg00002033']
    """
    return pd.Series(ids.astype(str).str.replace(EPIC_V2_SUFFIX, "", regex=True), index=ids, name="cpg")


def has_epic_v2_ids(ids: pd.Index) -> bool:
    return any(re.search(EPIC_V2_SUFFIX, str(name)) for name in ids[:: max(len(ids) // 50, 1)].tolist())


def collapse_replicates(betas: pd.DataFrame) -> pd.DataFrame:
    """Strip EPICv2 suffixes, and give a CpG with several probes the mean of their non-missing values."""
    check_unique(betas.index, "probe ids")
    cpgs = pd.Index(probe_cpgs(betas.index))
    result = betas.set_axis(cpgs)[~cpgs.duplicated()]
    repeated = cpgs.duplicated(keep=False)
    means = betas[repeated].groupby(cpgs[repeated], sort=False).mean()
    result.loc[means.index] = means
    note = f"Removed EPICv2 suffixes, and averaged the replicate probes of {count(len(means), 'CpG')}."
    result.attrs["notes"] = [*betas.attrs.get("notes", ()), note]
    return result
