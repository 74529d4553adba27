"""Peak memory and time per image when streaming 20,000 and then 200,000 JPEG files under one budget.

python benchmarks/streaming.py
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

CLASSES = 10
# Each image decodes to 64 x 64 pixels (12 kB), and the network sees 8 x 8, so that it does not hide the rest.
SETTINGS = {
    "data.memory_budget": 50_000_000,
    "data.image_size": 8,
    "data.canvas_scale": 8,
    "augment.crop": "resized",
    "scenario.base_classes": 8,
    "train.base_epochs": 1,
}


def generate(folder: Path, count: int) -> None:
    rng = np.random.default_rng(0)
    for label, colour in enumerate(rng.uniform(0, 155, (CLASSES, 3))):
        for split, share in (("train", 0.9), ("test", 0.1)):
            (images := folder / split / str(label)).mkdir(parents=True)
            for index in range(round(share * count / CLASSES)):
                coarse = Image.fromarray((colour + rng.uniform(0, 100, (8, 8, 3))).astype(np.uint8))
                coarse.resize((64, 64)).save(images / f"{index}.jpg")


def measure(count: int) -> tuple[float, float]:
    """Peak resident megabytes, and microseconds of training for each image."""
    with tempfile.TemporaryDirectory() as folder:
        generate(Path(folder, "data"), count)
        keys = [f"--config.{key}={value}" for key, value in {**SETTINGS, "data.source": f"{folder}/data"}.items()]
        command = [sys.executable, "-m", "jcil.train", "--config=fact_digits", f"--workdir={folder}/run", *keys]
        _, _, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
        first_task = json.loads(Path(folder, "run/results.json").read_text())["tasks"][0]
    return usage.ru_maxrss / 1024, 1e6 / first_task["images_per_second"]


if __name__ == "__main__":
    measure(2_000)  # Fills the compilation cache, so that the compiler's memory is in neither figure.
    small, large = measure(20_000), measure(200_000)
    for name, unit, before, after in zip(("peak memory", "time per image"), ("MB", "µs"), small, large, strict=True):
        print(f"{name}: {before:.0f} {unit}, then {after:.0f} {unit} ({after / before:.2f}x)")
