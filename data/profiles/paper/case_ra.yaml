# Li and Kuan (2025) on GSE42861. KEGG is free for academic use only.
# Local files that complete it: detection_p (the series matrix has none) and validated (the CpGs of Julià et al. 2017).
series: GSE42861
preprocess: [csdm]
detection_threshold: 1e-16
annotation: 450k
houseman_reference: blood_450k
epidish_reference: epidish_blood
hire_iterations: 1000
gene_sets: [KEGG, GO]
min_set_size: 50
