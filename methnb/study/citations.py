"""How a report names and cites each method."""

METHODS = {
    "houseman": ("Houseman's constrained projection", "Houseman et al. (2012): constrained projection"),
    "rpc": ("RPC", "Teschendorff et al. (2017): robust partial correlations (RPC)"),
    "cbs": ("CBS", "Newman et al. (2015): CIBERSORT (CBS)"),
    "methylresolver": ("MethylResolver", "Arneson et al. (2020): MethylResolver"),
    "aric": ("ARIC", "Zhang et al. (2022): ARIC"),
    "hepidish": ("HEpiDISH", "Zheng et al. (2018): HEpiDISH"),
    "limma": ("limma", "Smyth (2004): moderated t-tests (limma)"),
    "celldmc": ("CellDMC", "Zheng et al. (2018): CellDMC"),
    "toast": ("TOAST", "Li et al. (2019): TOAST"),
    "tca": ("TCA", "Rahmani et al. (2019): TCA"),
    "hire": ("HIRE", "Luo, Yang and Wei (2019): HIRE"),
    "cedar": ("CeDAR", "Chen, Li and Wu (2023): CeDAR"),
    "minpv": ("minpv", "Li and Kuan (2025), Briefings in Bioinformatics: the minpv and avepv ensembles"),
    "avepv": ("avepv", "Li and Kuan (2025), Briefings in Bioinformatics: the minpv and avepv ensembles"),
    "adaptive": ("Adaptive", "methnb: the adaptive method (docs/adaptive.md)"),
}


def title(method: str) -> str:
    return METHODS.get(method, (method,))[0]
