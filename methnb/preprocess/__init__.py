"""Filters, normalisation and imputation of array betas (CpGs x samples).

Each step returns a new DataFrame, float32 if the input is, and adds what it changed to `attrs["notes"]`.
"""

from methnb.preprocess._bmiq import bmiq
from methnb.preprocess._filters import champ_filter, clip, filter_call_rate, m_values, mask_detection
from methnb.preprocess._knn import impute_knn
from methnb.preprocess._probes import keep_probes
from methnb.preprocess._purity import filter_purity
from methnb.preprocess._recipe import RECIPES, STEPS, check_steps, recipe

__all__ = [
    "RECIPES", "STEPS", "bmiq", "champ_filter", "check_steps", "clip", "filter_call_rate", "filter_purity",
    "impute_knn", "keep_probes", "m_values", "mask_detection", "recipe",
]  # fmt: skip
