"""The papers' figures, and the settings under which a run may be compared with each."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

Settings = Mapping[str, Any]  # A config by dotted key, with lists for tuples as in config.json.

SCORE_NAMES = {
    "accuracy": "last accuracy",
    "average_accuracy": "average accuracy",
    "task_il_accuracy": "Task-IL accuracy",
    "newest_accuracy": "accuracy on the last angle",
}


@dataclass(frozen=True)
class Figure:
    """One published result.

    Attributes:
        experiment: the shipped config that it belongs to, METHOD_DATASET.
        method: whose result it is.
        protocol: the settings that a run must have.
        scores: by key of `SCORE_NAMES`; the first is the paper's headline.
        runs: how many the paper averaged.
        orders: the headline for each class order, where the paper averaged those rather than seeds.
        is_rival: whether it is another method's, for an experiment that has no figure of its own.
    """

    experiment: str
    method: str
    protocol: Settings
    scores: Mapping[str, float]
    runs: int = 1
    orders: Mapping[tuple[int, ...], float] = field(default_factory=dict)
    is_rival: bool = False

    def covers(self, settings: Settings) -> bool:
        order = settings["scenario.class_order"]
        wanted = {"method.name": self.experiment.partition("_")[0], **self.protocol}
        is_papers_order = (
            tuple(order) in self.orders if self.orders else order == wanted.get("scenario.class_order", "fixed")
        )
        is_plain = not any(settings.get(f"scenario.{key}") for key in ("task_sizes", "recurring", "blur", "domains"))
        return is_papers_order and is_plain and all(settings.get(key) == value for key, value in wanted.items())

    def scores_for(self, runs: Sequence[Settings]) -> Mapping[str, float]:
        """Class orders differ by several points, so runs of only some are compared with only those."""
        orders = [tuple(settings["scenario.class_order"]) for settings in runs]
        if not self.orders or not runs or sorted(orders) == sorted(self.orders):
            return self.scores
        return {next(iter(self.scores)): fmean(self.orders[order] for order in orders)}


def figure_for(runs: Sequence[Settings]) -> Figure | None:
    """The figure whose protocol every one of these runs follows."""
    return next((figure for figure in FIGURES if all(map(figure.covers, runs))), None)


def _benchmark(source: str, size: int, backbone: str, base: int | None, step: int | None, **more: Any) -> Settings:
    return {
        "data.source": source,
        "data.image_size": size,
        "scenario.base_classes": base,
        "scenario.classes_per_task": step,
        "scenario.shots": more.get("shots"),
        "scenario.rotations": more.get("rotations"),
        "scenario.validation": None,
        "model.backbone": backbone,
        "model.weights": more.get("weights"),
        "model.views": 1,
    }


def _epochs(base: int, later: int) -> Settings:
    return {"train.base_epochs": base, "train.epochs": later}


_IMAGENET = "timm/resnet18.tv_in1k"


def _few_shot() -> Iterator[Figure]:
    """FACT: Zhou et al., CVPR 2022. SAVC: Song et al., CVPR 2023. TEEN: Wang et al., NeurIPS 2023."""
    for name, benchmark, epochs, fact, savc in [
        ("cifar100", _benchmark("cifar100", 32, "resnet20", 60, 5, shots=5), 600, 52.10, 53.12),
        ("mini_imagenet", _benchmark("mini_imagenet", 84, "resnet18", 60, 5, shots=5), 1000, 50.49, 57.11),
        ("cub", _benchmark("cub200", 224, "resnet18", 100, 10, shots=5, weights=_IMAGENET), 400, 56.94, 62.50),
    ]:
        protocol = {**benchmark, "scenario.standard_shots": True}
        yield Figure(f"fact_{name}", "FACT", {**protocol, "train.base_epochs": epochs}, {"accuracy": fact})
        yield Figure(f"multilayer_{name}", "SAVC", protocol, {"accuracy": savc}, is_rival=True)
        if name == "cifar100":
            yield Figure("prototype_cifar100", "TEEN", protocol, {"accuracy": 52.64}, is_rival=True)


def _medical() -> Iterator[Figure]:
    """LO2LN: Chee, Lee and Hsu, AAAI 2023. The figures by order are from the authors' logs."""
    cch5000 = (2, 3, 0, 4, 5, 6, 7, 1), (1, 5, 6, 0, 3, 2, 4, 7), (1, 4, 5, 7, 2, 3, 6, 0)
    ham10000 = (0, 2, 3, 4, 5, 6, 1), (5, 4, 0, 1, 3, 6, 2), (1, 5, 0, 6, 2, 4, 3)
    eyepacs = (0, 1, 2, 3, 4), (0, 2, 3, 4, 1), (4, 0, 1, 2, 3)
    for source, size, base, step, epochs, orders, mean, by_order in [
        ("cch5000", 224, 4, 1, 100, cch5000, 94.5, (95.5, 93.9, 94.1)),
        ("cch5000", 224, 4, 2, 100, cch5000, 94.6, (94.9, 94.9, 94.2)),
        ("ham10000", 224, 3, 1, 100, ham10000, 78.1, (74.3, 79.4, 80.7)),
        ("ham10000", 224, 3, 2, 100, ham10000, 82.0, (80.7, 82.0, 83.3)),
        ("eyepacs", 512, 3, 1, 150, eyepacs, 81.9, (81.0, 84.8, 80.0)),
    ]:
        benchmark = _benchmark(source, size, "resnet18", base, step, weights=_IMAGENET)
        protocol = {**benchmark, **_epochs(epochs, epochs), "method.memory_per_class": 20}
        each = dict(zip(orders, by_order, strict=True))
        yield Figure(f"lo2ln_{source}", "LO2LN", protocol, {"average_accuracy": mean}, len(each), each)


_ICARL = "iCaRL with raw features and Euclidean distance"
# Mammoth tunes each size of buffer on its own.
_WITH_500_IMAGES: dict[str, dict[str, Any]] = {
    "derpp_cifar10": {"method.alpha": 0.2},
    "derpp_tiny_imagenet": {"method.alpha": 0.2, "method.beta": 0.5},
    "er_tiny_imagenet": {"method.learning_rate": 0.03},
}


def _replay() -> Iterator[Figure]:
    """Co2L and its baselines: Cha, Lee and Shin, ICCV 2021. CLS-ER: Arani, Sarfraz and Zonooz, ICLR 2022."""
    cifar = _benchmark("cifar10", 32, "resnet18_cifar", 2, 2)
    tiny = _benchmark("tiny_imagenet", 64, "resnet18_cifar", 20, 20)
    mnist = _benchmark("mnist", 28, "mnist_convnet", None, None, rotations=20)
    baseline, tiny_baseline = {**cifar, **_epochs(50, 50)}, {**tiny, **_epochs(100, 100)}
    results: list[tuple[str, str, Settings, dict[int | None, tuple[float, ...]]]] = [
        # Class-IL and Task-IL accuracy, by the size of the buffer.
        ("co2l_cifar10", "Co2L", {**cifar, **_epochs(500, 100)}, {200: (65.57, 93.43), 500: (74.26, 95.90)}),
        ("co2l_tiny_imagenet", "Co2L", {**tiny, **_epochs(500, 50)}, {200: (13.88, 42.37), 500: (20.12, 53.04)}),
        ("co2l_rmnist", "Co2L", {**mnist, **_epochs(100, 20)}, {200: (97.90,), 500: (98.65,)}),
        ("drift_cifar10", "CLS-ER", cifar, {200: (66.19,), 500: (75.22,)}),
        ("drift_tiny_imagenet", "Co2L", tiny, {200: (13.88,), 500: (20.12,)}),
        ("finetune_cifar10", "SGD", baseline, {None: (19.62, 61.02)}),
        ("joint_cifar10", "joint", baseline, {None: (92.20, 98.31)}),
        ("er_cifar10", "ER", baseline, {200: (44.79, 91.19), 500: (57.74, 93.61)}),
        ("derpp_cifar10", "DER++", baseline, {200: (64.88, 91.92), 500: (72.70, 93.88)}),
        ("icarl_cifar10", _ICARL, baseline, {200: (49.02, 88.99), 500: (47.55, 88.22)}),
        ("finetune_tiny_imagenet", "SGD", tiny_baseline, {None: (7.92, 18.31)}),
        ("joint_tiny_imagenet", "joint", tiny_baseline, {None: (59.99, 82.04)}),
        ("er_tiny_imagenet", "ER", tiny_baseline, {200: (8.49, 38.17), 500: (9.99, 48.64)}),
        ("derpp_tiny_imagenet", "DER++", tiny_baseline, {200: (10.96, 40.87), 500: (19.38, 51.91)}),
        ("icarl_tiny_imagenet", _ICARL, tiny_baseline, {200: (7.53, 28.19), 500: (9.38, 31.55)}),
        ("er_rmnist", "ER", mnist, {200: (93.53,), 500: (94.89,)}),
        ("derpp_rmnist", "DER++", mnist, {200: (95.98,), 500: (97.54,)}),
    ]
    for name, method, protocol, by_buffer in results:
        # On rotated MNIST the authors' code tests the last angle alone.
        keys = ("newest_accuracy",) if protocol["scenario.rotations"] else ("accuracy", "task_il_accuracy")
        for size, values in by_buffer.items():
            scores, sized = dict(zip(keys, values, strict=False)), {**protocol, "method.buffer_size": size}
            sized |= _WITH_500_IMAGES.get(name, {}) if size == 500 else {}
            yield Figure(name, method, sized, scores, runs=10, is_rival=name.startswith("drift"))


def _pretrained() -> Iterator[Figure]:
    """RanPAC: McDonnell et al., NeurIPS 2023."""
    protocol = {
        **_benchmark("cifar100", 224, "vit", 10, 10, weights="timm/vit_base_patch16_224.augreg_in21k"),
        "scenario.class_order": "pycil",
        "data.crop_fraction": 1.0,
    }
    yield Figure("ranpac_cifar100_vit", "RanPAC", {**protocol, "train.base_epochs": 20}, {"accuracy": 92.2})


FIGURES = (*_few_shot(), *_medical(), *_replay(), *_pretrained())
