import pytest
from registries import copy_registry


@pytest.fixture
def registry(_trained_once, home):
    """The trained home's, copied into this test's own home. Version 2 is the champion."""
    return copy_registry(_trained_once, home)
