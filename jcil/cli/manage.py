"""`jcil info`, `classes` and `undo`: looking after a model."""

import argparse
from typing import TYPE_CHECKING

from jcil.cli import common
from jcil.evaluation.table import aligned

if TYPE_CHECKING:
    from jcil.learner import Learner
    from jcil.store.model_folder import Version


def add_to(commands: argparse._SubParsersAction) -> None:
    common.model_command(commands, "info", info, "say what a model is, and whether it holds images", loads=False)
    parser = common.model_command(commands, "classes", classes, "list, rename, remove or merge a model's classes")
    parser.add_argument("action", nargs="?", default="list", choices=["list", "rename", "remove", "merge"])
    parser.add_argument("names", nargs="*", metavar="NAME", help="rename OLD NEW, remove NAME..., or merge NAME INTO")
    common.model_command(commands, "undo", undo, "go back to a model's version before, or forward again", loads=False)


def info(options: argparse.Namespace) -> None:
    from jcil.store.model_folder import read_manifest

    manifest = read_manifest(options.model)
    model, previous = manifest.current, manifest.previous
    network, size = model.config["model"], model.config["data"]["image_size"]
    views = f", {network['views']} test views" if network["views"] > 1 else ""
    kept = f"yes, {model.kept_images:,}" if model.kept_images else "no"
    if previous and previous.kept_images:
        kept += f"; the version before holds {previous.kept_images:,}"
    vectors = f"yes, of {model.kept_vectors:,} images" if model.kept_vectors else "no"
    if previous and previous.kept_vectors:
        vectors += f"; the version before holds {previous.kept_vectors:,}"
    facts = {
        "Method": model.config["method"]["name"],
        "Backbone": f"{network['backbone']} from {network['weights'] or 'random weights'}, at {size} px{views}",
        **({"Weights' revision": network["revision"]} if network.get("revision") else {}),
        **({"Weights' licence": network.get("licence") or "not recorded"} if network["weights"] else {}),
        "Learned": _contents(model),
        "Holds training images": kept,
        "Holds feature vectors": vectors,
        **({"Adapted": "yes, to the first delivery"} if model.adapted else {}),
        "Calibrated confidences": "yes" if model.calibrated else "no",
        "Size": f"{model.parameters:,} parameters, {model.stored_bytes / 1e6:,.1f} MB",
        "Version before": _contents(previous) if previous else "none",
        "Written by": f"jcil {model.jcil}, in format {model.format}",
    }
    print("\n".join(f"{name + ':':24}{fact}" for name, fact in facts.items()))


def classes(options: argparse.Namespace) -> None:
    from jcil.store.model_folder import read_manifest

    def edit(learner: "Learner") -> None:
        if options.action == "rename":
            learner.rename(*options.names)
        elif options.action == "merge":
            learner.merge(*options.names)
        else:
            for name in dict.fromkeys(options.names):
                learner.remove(name)

    if options.action != "list":
        is_complete = options.names if options.action == "remove" else len(options.names) == 2
        common.require(is_complete, "Give jcil classes MODEL rename OLD NEW, or remove NAME..., or merge NAME INTO.")
        common.change(options.model, lambda: common.learner_class(options).load(options.model), edit)
    slots = read_manifest(options.model).current.catalogue.slots
    rows = [[slot.name, slot.images, slot.task] for slot in slots if slot.name is not None]
    print(aligned([["class", "images", "task"], *rows]))


def undo(options: argparse.Namespace) -> None:
    from jcil.store import model_folder

    print(f"Restored the version with {_contents(model_folder.undo(options.model))}. Undo again to go forward.")


def _contents(model: "Version") -> str:
    slots = [slot for slot in model.catalogue.slots if slot.name is not None]
    return f"{len(slots):,} classes from {sum(slot.images for slot in slots):,} images"
