import json
import logging

import pytest

from jcil.cli import main
from tests.support import FROZEN, write_classes


@pytest.fixture
def jcil(tmp_path, monkeypatch, capsys, caplog):
    """Runs a command in an empty folder, and returns all that it said."""
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.WARNING)

    def run(*arguments, status=0):
        caplog.clear()
        returned = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert returned == status, err
        return out + err + "".join(f"{message}\n" for message in caplog.messages)

    return run


@pytest.fixture
def model(jcil, tmp_path):
    """Knows the cat and the dog of january/."""
    (tmp_path / "frozen.json").write_text(json.dumps(FROZEN))
    jcil("learn", "model", write_classes(tmp_path / "january", {"cat": 0, "dog": 1}), "--config", "frozen.json")
    return tmp_path / "model"
