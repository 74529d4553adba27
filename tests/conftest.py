import os
import sys

import fsspec
import huggingface_hub.constants
import pooch
import pytest
from etils.epath import backend
from fsspec.implementations.memory import MemoryFileSystem

# Most of the tests' time goes into compiling tiny networks.
os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=1"
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


QUICK = ("losses/", "heads/", "evaluation/", "data/files/", "data/test_scenario", "data/test_overlap")
QUICK += ("backbones/test_layers", "methods/test_fact", "test_config.py", "test_imports", "test_catalogue")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="run only the tests that need no download and little time")


def pytest_collection_modifyitems(config, items):
    # The longest files go first, so that no worker is left alone with one at the end.
    items.sort(key=lambda item: item.path.stem not in ("test_processes", "test_docs", "test_rivals", "test_configs"))
    if config.getoption("quick"):
        items[:] = [item for item in items if item.nodeid.removeprefix("tests/").startswith(QUICK)]


@pytest.fixture(scope="session", autouse=True)
def _private_caches(tmp_path_factory):
    """Keeps the tests, and the processes that they start, on the CPU and out of the user's jcil folders."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    compiled = os.environ.get("JAX_COMPILATION_CACHE_DIR", str(shared / "xla"))  # Set it to keep them between runs.
    os.environ["JCIL_DATA_DIR"] = str(base / "data")
    os.environ["JAX_COMPILATION_CACHE_DIR"] = compiled
    os.environ.setdefault("HF_HOME", huggingface_hub.constants.HF_HOME)
    os.environ["XDG_CACHE_HOME"] = str(base / "cache")
    os.environ["JAX_PLATFORMS"] = "cpu"
    import jax

    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_compilation_cache_dir", compiled)


@pytest.fixture(autouse=True)
def _only_loopback(monkeypatch):
    """A test that would download a data set from a real address fails instead."""
    retrieve = pooch.retrieve

    def guarded(url, *args, **kwargs):
        assert url.startswith("http://127.0.0.1:"), f"tried to download {url}"
        return retrieve(url, *args, **kwargs)

    monkeypatch.setattr(pooch, "retrieve", guarded)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


class Bucket(MemoryFileSystem):
    """Names its objects as gcsfs does."""

    protocol, root_marker, cachable = ("gs", "gcs"), "", False

    @classmethod
    def _strip_protocol(cls, path):
        return os.fspath(path).removeprefix("gs://").strip("/")


@pytest.fixture
def bucket(monkeypatch):
    """Stands in for Cloud Storage at every gs:// path."""
    monkeypatch.setenv("EPATH_USE_TF", "0")
    monkeypatch.setattr(Bucket, "store", {})
    monkeypatch.setattr(Bucket, "pseudo_dirs", [""])
    for protocol in Bucket.protocol:
        monkeypatch.setitem(sys.modules["fsspec.registry"]._registry, protocol, Bucket)
    backend.fsspec_backend._get_filesystem.cache_clear()
    yield fsspec.filesystem("gs")
    backend.fsspec_backend._get_filesystem.cache_clear()
