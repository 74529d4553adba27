"""What the default learner reads of its network: the image's size, the features, and the precision.

    python -m benchmarks.probe_network [VARIANT...]

It gives the balanced accuracy on held-out training images. See own_sets.py for the data.
"""

import sys
from dataclasses import replace
from unittest import mock

import jax
import numpy as np

from benchmarks.own_sets import SHOTS, small
from benchmarks.probe_quality import balanced, logits
from jcil import Learner
from jcil.data.examples import Examples
from jcil.heads import hybrid
from jcil.ops import processor

VARIANTS = {
    "default": {},
    "224px": {"data.image_size": 224},
    "154px": {"data.image_size": 154},
    "last_patches": {},
    "bfloat16": {},
    "int8": {"model.precision": "int8"},
}


def scores(variant):
    """The lower precisions are used whether or not this processor is faster at them."""
    method = Learner(VARIANTS[variant], verbose=False).method
    vars(method)["backbone"] = replace(method.backbone, taps_last_patches=variant == "last_patches")
    state, is_rounding = method.initial_backbone(), variant in ("bfloat16", "int8")
    jax.clear_caches()
    with mock.patch.multiple(processor, has_fast_bfloat16=lambda: is_rounding, has_fast_int8=lambda: is_rounding):
        for name in SHOTS:
            learned, held_out = (small(name)[part] for part in ("learned", "held_out"))
            known, unseen = (np.vstack([*method.embed(state, Examples.of(part.paths))]) for part in (learned, held_out))
            head = hybrid.Hybrid().fit(known, learned.labels, known[:0])
            yield balanced(logits(head, unseen), held_out.labels)


if __name__ == "__main__":
    print(f"{'':14}", *(f"{name:>12}" for name in [*SHOTS, "mean"]))
    for title in sys.argv[1:] or VARIANTS:
        figures = [*scores(title)]
        print(f"{title:14}", *(f"{figure:12.1f}" for figure in [*figures, np.mean(figures)]), flush=True)
