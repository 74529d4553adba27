"""Peak memory and time per image when streaming 20,000 and then 200,000 JPEG files under one budget."""

import json

from benchmarks.measuring import Row, command, write_photos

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


def measure(scratch):
    def run(count):
        data, workdir = scratch / f"data{count}", scratch / f"run{count}"
        for seed, (split, share) in enumerate([("train", 0.9), ("test", 0.1)]):
            write_photos(data / split, range(CLASSES), round(share * count / CLASSES), (64, 64), seed)
        keys = [f"--config.{key}={value}" for key, value in {**SETTINGS, "data.source": data}.items()]
        _, peak = command("train", "--config=fact_digits", "--workdir", workdir, *keys)
        return peak, 1e6 / json.loads((workdir / "results.json").read_text())["tasks"][0]["images_per_second"]

    run(2_000)  # Fills the compilation cache, so that the compiler's memory is in neither figure.
    figures = zip(("peak memory", "time per image"), ("MB", "µs"), run(20_000), run(200_000), strict=True)
    for name, unit, small, large in figures:
        yield Row(
            f"streaming 200,000 files: {name}", f"{large:.0f} {unit}", f"a tenth {small:.0f} {unit}", large / small
        )
