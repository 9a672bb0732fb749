# Li and Kuan (2025) on GSE251780. KEGG is free for academic use only.
series: GSE251780
preprocess: [csdm, autosomes]
detection_threshold: 1e-16
annotation: epic
hire_iterations: 1000
gene_sets: [KEGG, GO]
min_set_size: 50
# These keys and levels are guesses. If one is wrong, the run stops before the large download and lists the real ones.
phenotype: diagnosis
control: Control
sex: sex
women: Female
covariates: [age, bmi]
