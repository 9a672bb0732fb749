# conda env create -f environment.yml && conda activate methnb
name: methnb
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11,<3.14
  - charset-normalizer>=3.3
  - ipykernel>=6.29
  - ipywidgets>=8.1
  - jupyterlab>=4.2
  - matplotlib-base>=3.9
  - mistune>=3
  - numba>=0.68
  - numpy>=2.0
  - openpyxl>=3.1
  - pandas>=2.2
  - papermill>=2.6
  - pooch>=1.8
  - pyarrow>=17
  - pyyaml>=6
  - scikit-learn>=1.5
  - scipy>=1.14
  - seaborn>=0.13
  - threadpoolctl>=3.5
  - tqdm>=4.66
  - upsetplot=0.9.0
  - pip
  - pip:
      - .
