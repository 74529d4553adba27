import pooch
import pytest


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    """A test that would download from a real address fails instead."""
    retrieve = pooch.retrieve

    def guarded(url, *args, **kwargs):
        assert url.startswith("http://127.0.0.1:"), f"tried to download {url}"
        return retrieve(url, *args, **kwargs)

    monkeypatch.setattr(pooch, "retrieve", guarded)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
