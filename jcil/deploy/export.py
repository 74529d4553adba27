"""A model as one program, from pixels to probabilities, in a folder that runs without jcil."""

import importlib
import json
import logging
import os
from importlib import resources
from types import ModuleType

import jax
import numpy as np
from etils import epath

from jcil import __version__
from jcil.data.files.names import some_of
from jcil.errors import UserError, needing_extra
from jcil.heads.kernel_ridge import GROUP
from jcil.model import Model
from jcil.ops.convolution import portable
from jcil.store import formats, outputs, storage
from jcil.store.lock import exclusive

_WRITERS = {"stablehlo": "jcil.deploy.stablehlo", "onnx": "jcil.deploy.onnx.program"}
_DESCRIPTION, _SCRIPT = "export.json", "predict.py"
# Pillow and JAX round a few resized pixels differently. The first is in probability, and the second a share.
_TOLERANCE, _SCORE_TOLERANCE = 0.05, 0.1
_INT8_FACTOR = 5


def write(folder: str | os.PathLike, model: Model, format: str = "stablehlo", int8: bool = False) -> float:
    """Checks the program against the model before writing it, and returns the largest difference."""
    if format not in _WRITERS:
        raise UserError(f"There is no format {format}. Choose {' or '.join(_WRITERS)}.")
    with needing_extra("onnx", "Exporting to ONNX"):
        writer = importlib.import_module(_WRITERS[format])
    path, model = storage.locate(folder), model.in_float32()  # So that it is the same on every platform.
    _earlier_program(path, writer.FILE)
    images = jax.ShapeDtypeStruct(jax.export.symbolic_shape("batch, height, width, 3"), np.uint8)
    with portable():
        program = writer.serialised(model, images, int8)
    difference, data = _checked(writer, program, model, _INT8_FACTOR if int8 else 1), model.method.setup.data
    needs, has_novelty = [*writer.NEEDS, "numpy", "pillow>=11.3"], format == "onnx" and model.has_novelty
    description = {
        "format": formats.EXPORT,
        "jcil": __version__,
        "jax": jax.__version__,
        "program": writer.FILE,
        "needs": needs,
        "precision": "int8" if int8 else "float32",
        "classes": model.classes,
        "input": "uint8 RGB pixels of shape [batch, height, width, 3], each of any size",
        "output": "float32 probabilities of shape [batch, classes]" + ", then novelty of shape [batch]" * has_novelty,
        "resized_to": model.view.resized_to,
        "white_level": data.white_level,
        "float_white_level": data.float_white_level,
        "calibrated": model.method.is_calibrated(model.state),
        "views": model.method.setup.model.views,
        "sha256": storage.checksum(program),
    }
    script = resources.files("jcil.deploy").joinpath("exported_predict.py").read_text(encoding="utf-8")
    script = script.replace("dependencies = []", f"dependencies = {json.dumps(needs)}")
    path.mkdir(parents=True, exist_ok=True)
    with exclusive(path, wait=True):
        files = {_DESCRIPTION: storage.json_bytes(description), _SCRIPT: script.encode(), writer.FILE: program}
        outputs.write_together(path, files, ours=_earlier_program(path, writer.FILE))
    slots = (slot for slot in model.catalogue.slots if slot.name is not None)
    if "head" in model.state.extras and (small := [str(slot.name) for slot in slots if slot.images < GROUP]):
        logging.getLogger(__name__).warning(
            "Classes of fewer than %d images: %s. The export may give away their images' features.",
            GROUP,
            some_of(small),
        )
    return difference


def _earlier_program(path: epath.Path, name: str) -> list[str]:
    """The digest of the program that is there, if any. A folder with other files and no such export is refused."""
    if (path / _DESCRIPTION).exists():
        earlier = storage.read_json(path / _DESCRIPTION, formats.EXPORT)
        if earlier.get("program", "model.stablehlo") != name:
            raise UserError(f"{path} holds an export in another format. Give each format a folder of its own.")
        return [str(earlier.get("sha256"))]
    if path.exists() and any(entry.exists() and not entry.name.startswith(".") for entry in path.iterdir()):
        raise UserError(f"{path} holds other files, and no export. Give a new or empty folder.")
    return []


def _checked(writer: ModuleType, program: bytes, model: Model, leniency: float) -> float:
    """The largest difference in probability. Test patterns may leave those all alike, so the scores count too."""
    images = _test_images(3, model.view.size + 5, 2 * model.view.size)
    theirs, ours = writer.run(program, images), model.judge(model.embed(images))
    differences = [float(np.abs(a - b).max()) for a, b in zip(theirs, ours, strict=False)]
    their_scores, our_scores = (np.log(each[0].clip(1e-9)) for each in (theirs, ours))
    error = (their_scores - our_scores).std() / (our_scores.std() + 1e-4)
    if not (np.max(differences) <= leniency * _TOLERANCE and error <= leniency * _SCORE_TOLERANCE):
        raise UserError(
            f"The export's probabilities differ from the model's by {differences[0]:.3f}, "
            f"and its scores by {error:.0%}. It was not written."
        )
    return differences[0]


def _test_images(count: int, height: int, width: int) -> np.ndarray:
    """Coloured waves."""
    down, across, shift = np.random.default_rng(0).uniform(0, 12, (3, count, 1, 1, 3))
    y, x = np.linspace(0, 1, height)[:, None, None], np.linspace(0, 1, width)[:, None]
    return (127.5 * (1 + np.sin(down * y + across * x + shift))).astype(np.uint8)
