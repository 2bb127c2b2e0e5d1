"""What `aneroid.executorch.enable()` says when it cannot build or load the delegate."""

import platform
import sys

import pytest

from aneroid import executorch as delegate

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="the delegate is for Linux")


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path):
    monkeypatch.setattr(delegate, "_enabled", False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "aneroid"


def test_macos_is_told_that_apple_owns_the_name(monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: "Darwin")
    with pytest.raises(delegate.DelegateError, match="belongs to Apple's delegate"):
        delegate.enable()


@linux_only
def test_missing_executorch_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "executorch.runtime", None)
    with pytest.raises(delegate.DelegateError, match="pip install executorch"):
        delegate.enable()


@linux_only
def test_missing_compiler_is_named(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(delegate.DelegateError, match="no-such-compiler, which was not found"):
        delegate.enable()


@linux_only
def test_failed_build_leaves_nothing_in_the_cache(monkeypatch, cache):
    monkeypatch.setenv("CXX", "c++ --no-such-option")
    with pytest.raises(delegate.DelegateError, match="does not compile against ExecuTorch"):
        delegate.enable()
    assert list(cache.iterdir()) == []


@linux_only
def test_unusable_cache_folder_is_named(cache):
    cache.write_text("a file where the folder should be")
    with pytest.raises(delegate.DelegateError, match="XDG_CACHE_HOME chooses another folder"):
        delegate.enable()
