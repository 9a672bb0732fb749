# The whole of Li and Kuan's simulation study. Their 450k cells are not one download: give sorted_450k and
# sorted_450k_samples (docs/simulation.md), or that grid uses the bundled simulated profiles and says so.
n_cpgs: 0
n_samples: [100, 200]
snr: [7, 9, 11, 13, 15]
replicates: 50
hire_replicates: 50
markers_450k: [epidish_epi_fib_ic, epidish_blood_sub]
sorted_epic: GSE110554
markers_epic: [epidish_blood]
epic_samples: [100, 200]
epic_snr: [7, 9, 11, 13, 15]
epic_replicates: 50
epic_details: true
real_blood: true
scenario_replicates: 20
scenario_hire_replicates: 3
runtime_cpgs: [10000, 50000, 100000, 200000, 300000, 450000]
runtime_samples: [100, 200, 500, 700]
runtime_repeats: 3
