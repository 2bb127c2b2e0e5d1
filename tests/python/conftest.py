"""Fixtures that several files of tests ask for."""

import pytest
import torch


@pytest.fixture
def in_scratch(tmp_path, monkeypatch):
    """A folder of its own, a fixed seed, and no gradients."""
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    with torch.no_grad():
        yield
