"""The newest version of a model in a folder, ready to predict."""

import logging
import os
import threading
import time
from typing import NamedTuple

import msgspec
import numpy as np

from jcil.model import Model
from jcil.store import model_folder, storage

_POLL_SECONDS = 0.5
_log = logging.getLogger(__name__)


class Served(NamedTuple):
    """`version` changes whenever the model does."""

    model: Model
    version: str


class Follower:
    """`served` is replaced in one step, once a newer version is loaded and compiled. Until then the old one answers."""

    def __init__(self, folder: str | os.PathLike) -> None:
        self._folder = folder
        self.served = self._loaded(model_folder.read_manifest(folder).current)
        threading.Thread(target=self._follow, daemon=True).start()

    def _follow(self) -> None:
        complaint = ""
        while True:
            time.sleep(_POLL_SECONDS)
            try:
                if _name(version := model_folder.read_manifest(self._folder).current) != self.served.version:
                    self.served = self._loaded(version)
                    _log.warning(
                        "Now serving version %s, with %d classes.", _name(version), len(self.served.model.classes)
                    )
                complaint = ""
            except Exception as error:  # Whatever is wrong with the folder, the version in memory is good.
                if str(error) != complaint:
                    _log.warning("Still serving version %s. %s", self.served.version, complaint := str(error))

    def _loaded(self, version: model_folder.Version) -> Served:
        model = Model.of_version(self._folder, version)
        for count in (1, 2):  # One image has a program of its own.
            model.predict(np.zeros((count, *model.view.shape), np.uint8))
        return Served(model, _name(version))


def _name(version: model_folder.Version) -> str:
    return storage.checksum(msgspec.json.encode(version))[:12]
