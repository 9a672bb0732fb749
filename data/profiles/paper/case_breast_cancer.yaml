# Song and Kuan (2022) on GSE140038. KEGG is free for academic use only.
series: GSE140038
library: [GSE110554]
annotation: epic
gene_sets: [KEGG, GO]
# The public record is reported to have no patient ids, and its key for the treatment is not known, so the tests are
# unpaired and pool the arms. For the paper's design set patient, arm and ewas_arm, with samples if GEO lacks them.
patient: ""
arm: ""
