import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real scans and reference values, which is not part of the repository."""
    folder = os.environ.get("BRAINAGE_TEST_DATA")
    if not folder:
        pytest.skip("needs real data: set BRAINAGE_TEST_DATA")
    assert Path(folder, "bids").is_dir(), f"BRAINAGE_TEST_DATA={folder} has no bids folder"
    return Path(folder).resolve()
