"""What the two papers report for their four series. Reports show these only beside results from the same series."""

import pandas as pd

LI_KUAN = "Li and Kuan (2025), Briefings in Bioinformatics"
SONG_KUAN = "Song and Kuan (2022)"
PAPERS = {"GSE42861": LI_KUAN, "GSE251780": LI_KUAN, "GSE140038": SONG_KUAN, "GSE112308": SONG_KUAN}

_BLOOD = ["CD8T", "CD4T", "NK", "Bcell", "Mono", "Gran"]
_METHODS = ["celldmc", "tca", "hire", "toast", "cedar", "avepv", "minpv"]


def _counts(rows: str) -> pd.DataFrame:
    return pd.DataFrame([map(int, row.split()) for row in rows.split(",")], _METHODS, _BLOOD)


RA_FRACTION_CORRELATIONS = pd.Series([0.765, 0.950, 0.913, 0.886, 0.819, 0.976], _BLOOD)
RA_COUNTS = _counts(
    "19 12768 39 57079 6 21481, 3 2677 45 2755 1 24230, 11500 1563 3951 138528 252200 42886,"
    "19 12736 39 56873 6 18344, 116 2320 95 24010 23 2024, 1 5380 14 28871 0 11261, 8 8932 34 49434 7 17295"
)
MDD_COUNTS = {
    "all": _counts(
        "0 0 31 1369 0 0, 0 0 0 68 0 0, 0 1 3 0 0 39, 0 0 0 128 0 0, 99 49 87 248 42 40, 0 0 0 95 0 0, 0 0 0 542 0 0"
    ),
    "men": _counts(
        "0 2 0 0 0 0, 0 0 0 0 0 0, 0 0 0 46 1 0, 0 0 0 0 0 0, 239 208 210 277 188 201, 0 0 0 0 0 0, 0 0 0 1 0 0"
    ),
    "women": _counts(
        "0 0 0 652 0 0, 0 0 0 58 0 0, 3 1 14 0 0 0, 0 0 0 92 0 0, 131 104 181 324 56 62, 0 0 0 95 0 0, 0 0 0 299 0 0"
    ),
}
MELANOMA_COUNTS = pd.DataFrame(
    {"lower": [1166, 28, 0, 979, 507, 7, 391], "higher": [4141, 2, 0, 324, 29, 2, 4693]},
    ["Bcell", "CD4T", "CD8T", "Epi", "Mono", "Neu", "NK"],
)

# Each completes "In the paper, ...".
SENTENCES = {
    "GSE42861": {
        "data": "preprocessing left 473,154 CpGs in 661 samples (323 controls and 338 cases).",
        "models": "covariates changed little. The source of the fractions mattered most for CD8T; between sources, "
        "the correlation was about 0.47 in NK cells, and 0.41 for TCA in B cells.",
        "overlap": "CellDMC shared 99% with CeDAR and 59% with TCA, and TCA shared 81% with CeDAR. HIRE shared 33%, "
        "24% and 42% with CellDMC, TCA and CeDAR, and minpv 88%, 93% and 97%.",
        "validated": "of the 10 B-cell CpGs of Julià et al. (2017), CeDAR found 5, TCA none and the others 6. Their "
        "median rank was 18,497.5 by avepv, 85,205 by HIRE and 185,191 by TCA.",
        "pathways": "122 KEGG and 3,466 GO sets were tested, with sizes that count unmeasured and repeated genes. "
        "Cytokine–cytokine receptor interaction led the KEGG sets of minpv in CD8T, CD4T and B cells.",
    },
    "GSE251780": {
        "data": "preprocessing left 843,264 CpGs in 146 samples: 31 control and 26 depressed men, and 50 control and "
        "39 depressed women.",
        "pathways": "the KEGG sets in women included systemic lupus erythematosus, Staphylococcus aureus infection "
        "and cell adhesion molecules.",
    },
    "GSE140038": {
        "composition": "B, CD4T and CD8T cells fell and neutrophils rose after radiation alone (37 patients), and "
        "monocytes rose with chemotherapy (35). The changes in CD8T and monocytes differed between the arms.",
        "ewas": "the paired test in the chemotherapy arm found 25,203 CpGs at FDR < 0.05, and 7,081 after adjustment "
        "(3,327 in both).",
        "pathways": "the chemotherapy arm had 3 KEGG sets and 78 GO terms, led by leukocyte proliferation "
        "and activation.",
    },
    "GSE112308": {
        "composition": "MPNSTs had more epithelial cells and fewer CD4T, CD8T, Mono and NK cells, but no difference "
        "survived Bonferroni's correction.",
        "ewas": "at FDR < 0.05 there were 131,550 CpGs without adjustment, 46,579 with the fractions (83.5% lower in "
        "MPNST), 49,275 with purity (87%), and 26,974 with both in turn (88%). Purity rose with the fractions of "
        "CD4T, CD8T, Mono and NK cells.",
        "pathways": "the shared CpGs had no KEGG set and 101 GO terms, among them extracellular matrix organisation.",
    },
}
