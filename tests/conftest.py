import os

import pytest
from hypothesis import settings

os.environ.setdefault("MPLBACKEND", "agg")
settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def shared_data(monkeypatch):
    """Point METHNB_DATA at the real cohorts and panels."""
    from support import shared

    monkeypatch.setenv("METHNB_DATA", str(shared("data")))
    return shared("data")
