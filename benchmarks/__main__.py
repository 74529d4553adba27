"""Prints one table of ratios: python -m benchmarks [SECTION[=ARGUMENT,...]...], with the packages of peers.txt

`training` takes the names of some of its configs, and `learning` the number of files.
"""

import importlib
import os
import sys
import tempfile
from pathlib import Path

SECTIONS = {
    "training": "Training: speed over PyTorch's",
    "packing": "Packing pixels: speed over jcil's own",
    "prediction": "Prediction: speed over the other runtime's",
    "learning": "Learning: speed over the reference's",
    "commands": "Commands: time over the reference's",
    "scaling": "Ten times the input: time over the smaller one's",
    "many_classes": "Many classes",
    "streaming": "Streaming",
}


def main(words):
    sections = {name: arguments for name, _, arguments in (word.partition("=") for word in words)}
    if not set(sections) <= set(SECTIONS):
        sys.exit(f"Choose from: {', '.join(SECTIONS)}.")
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # Other processes share the accelerator.
    from benchmarks.measuring import matrix_rate
    from jcil.engine import allocator, devices

    allocator.run_steps_on_the_calling_thread()  # As a Learner would, if it came before the first computation.
    print(f"{devices.describe()[0]}, {os.cpu_count()} cores: {matrix_rate() / 1e9:,.0f} GFLOP/s in a matrix product\n")
    print("| | jcil | Reference | Ratio |\n|---|---|---|---|")
    for section in sections or SECTIONS:
        print(f"| **{SECTIONS[section]}** | | | |")
        with tempfile.TemporaryDirectory() as scratch:
            arguments = filter(None, sections.get(section, "").split(","))
            for row in importlib.import_module(f"benchmarks.{section}").measure(Path(scratch), *arguments):
                print(f"| {row.what} | {row.measured} | {row.reference} | {row.ratio:.2f} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
