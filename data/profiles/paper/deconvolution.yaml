# Song and Kuan's series and their whole simulation grid. Their 450k library is an R package, not a GEO table with a
# known layout: give it as cells_450k and samples_450k (docs/deconvolution.md), or that section is left out.
sorted_cells: GSE110554
mixtures: GSE110554
extra_cells: GSE122126
matched_epic: GSE111165
draws: 20
n_fractions: 30
n_sets: 20
annotation: epic
gene_sets: [GO, KEGG]
