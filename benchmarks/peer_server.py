"""jcil's server around ONNX Runtime in float32: python -m benchmarks.peer_server MODEL PEER_MODELS"""

import sys
from pathlib import Path

import numpy as np

from benchmarks import peers
from jcil import Model
from jcil.deploy.server import app
from jcil.deploy.server.following import Served

network = peers.onnx_runtime("single.onnx", Path(sys.argv[2]), peers.CORES)


class PeerModel(Model):
    """Its head costs nothing."""

    def features(self, examples):
        yield network(examples.images.transpose(0, 3, 1, 2).astype(np.float32, order="C") / 64 - 2)

    def judge(self, features):
        return features[:, : len(self.classes)], np.zeros(len(features))


served = Served(PeerModel.load(sys.argv[1]), "peer")
app.serve(lambda: served, app.listening("127.0.0.1", 0), 10**7)
