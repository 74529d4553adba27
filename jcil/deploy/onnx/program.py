"""Writing a model as ONNX, and running that in ONNX Runtime."""

import json
import os

import jax
import numpy as np
import onnx

from jcil import __version__
from jcil.deploy.onnx.translation import translate
from jcil.errors import UserError
from jcil.model import NETWORK, Model

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
import onnxruntime

FILE, NEEDS = "model.onnx", ["onnxruntime>=1.22"]


def serialised(model: Model, images: jax.ShapeDtypeStruct, int8: bool) -> bytes:
    if sum(leaf.nbytes for leaf in jax.tree.leaves(model.state.params)) > 0.9 * onnx.checker.MAXIMUM_PROTOBUF * 4**int8:
        raise UserError("One ONNX file holds at most 2 GB. Give --int8, or export the model as StableHLO.")
    outputs = ["probabilities", *["novelty"] * model.has_novelty]
    program = translate(model.apply_all, "images", images, outputs, NETWORK if int8 else None)
    program.producer_name, program.producer_version = "jcil", __version__
    onnx.helper.set_model_props(program, {"classes": json.dumps(model.classes)})
    return program.SerializeToString()


def run(program: bytes, images: np.ndarray) -> list[np.ndarray]:
    return onnxruntime.InferenceSession(program, providers=["CPUExecutionProvider"]).run(None, {"images": images})
