import pytest
from etils import epath
from filelock import Timeout
from gcsfs.retry import HttpError

from jcil.store.lock import lease


def test_a_lease_keeps_others_out_only_while_its_holder_lives(tmp_path):
    path = epath.Path(tmp_path / "lease")
    path.write_text("left by a killed process")
    with lease(path, heartbeat=0.2), pytest.raises(Timeout), lease(path, heartbeat=0.2):
        pytest.fail("Both hold the lease")
    assert not path.exists()


def test_the_heart_beats_on_after_any_error(tmp_path, monkeypatch):
    path, write_text, errors = epath.Path(tmp_path / "lease"), type(epath.Path()).write_text, [HttpError()] * 2

    def failing(self, text):
        if errors:
            raise errors.pop()
        write_text(self, text)

    with lease(path, heartbeat=0.1):
        monkeypatch.setattr(type(path), "write_text", failing)
        with pytest.raises(Timeout), lease(path, heartbeat=0.5):
            pytest.fail("Both hold the lease")
