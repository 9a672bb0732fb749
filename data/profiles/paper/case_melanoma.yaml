# Song and Kuan (2022) on GSE112308. KEGG is free for academic use only.
# Purity needs a local file: informative_cpgs (the paper does not name its list) or normals.
series: GSE112308
library: [GSE110554, GSE122126]
annotation: epic
gene_sets: [KEGG, GO]
