# One replicate of Li and Kuan's EPIC setting 1a, from the sorted leukocytes of GSE110554.
# For their 450k design, set scenario to 450k and give the sorted cells as files: see docs/simulation.md.
scenario: epic_1a
sorted_cells: GSE110554
markers: [epidish_blood]
