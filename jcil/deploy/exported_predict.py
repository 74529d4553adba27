# /// script
# dependencies = []
# ///
"""Runs the exported model in this folder. Install the dependencies above, or let uv do that:

    uv run predict.py IMAGE...

The model resizes and normalises. It expects upright 8-bit RGB pixels: scale deeper images yourself, so that
export.json's white_level becomes 255.
"""

import hashlib
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps


def read(path: str, side: int) -> np.ndarray:
    """As jcil does, it reduces a large image while decoding. The model shrinks the rest of the way, to `side`."""
    with Image.open(path, formats=["JPEG", "PNG", "TIFF", "WEBP", "AVIF", "BMP", "GIF", "PPM"]) as image:
        if image.mode.startswith(("I", "F")) or any(";16" in str(tile.args) for tile in image.tile):
            sys.exit(f"{path} has more than 8 bits. Scale it to 8 first.")
        image.draft(None, (2 * side, 2 * side))
        layer = image.convert("RGBA")
    if layer.width * layer.height > 16_000_000:
        layer = layer.reduce(max(min(layer.size) // (4 * side), 1))
    upright = ImageOps.exif_transpose(layer)
    # Transparency lies over white, unless next to nothing of the drawing would show on that.
    pixels = np.asarray(upright)
    is_ink = pixels[..., 3] > 0.9 * pixels[..., 3].max()
    is_white = 0 < is_ink.mean() < 0.99 and (pixels[is_ink, :3].min(axis=1) < 224).mean() < 0.02
    background = Image.new("RGBA", upright.size, "black" if is_white else "white")
    return np.asarray(Image.alpha_composite(background, upright).convert("RGB"))


def load(file: Path, sha256: str) -> Callable[[np.ndarray], list]:
    """A function from a batch of images to their probabilities, followed by their novelty if the export has one."""
    if hashlib.sha256(program := file.read_bytes()).hexdigest() != sha256:
        sys.exit(f"{file.name} and export.json are not from the same export. Export the model again.")
    if file.suffix == ".onnx":
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        session = onnxruntime.InferenceSession(program, providers=["CPUExecutionProvider"])
        return lambda images: session.run(None, {"images": images})
    import jax

    exported = jax.export.deserialize(bytearray(program))
    return lambda images: [np.asarray(exported.call(images))]


def main(paths: list[str]) -> None:
    folder = Path(__file__).parent
    description = json.loads((folder / "export.json").read_bytes())
    predict = load(folder / description["program"], description["sha256"])
    for path in paths:
        probabilities, *novelty = (output[0] for output in predict(read(path, description["resized_to"])[None]))
        figures = (f"{figure:.4f}" for figure in (probabilities.max(), *novelty))
        print(path, description["classes"][probabilities.argmax()], *figures, sep="\t")


if __name__ == "__main__":
    main(sys.argv[1:])
