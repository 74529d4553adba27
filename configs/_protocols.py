"""The protocols on which the field compares methods, and each method's published recipe for them."""

from ml_collections import ConfigDict

from jcil import default_config, load_config

_PYCIL_EPOCHS = {"lwf": (200, 250), "ewc": (200, 180), "wa": (200, 170), "der": (200, 170)}
_VIT_B16 = '{"width":768,"depth":12,"heads":12,"mlp_width":3072,"patch":16}'


def pycil_cifar100(method: str, base_classes: int) -> ConfigDict:
    """ResNet-32 from scratch, in tasks of 10 classes after the first."""
    config = default_config(method)
    config.data.update(source="cifar100", image_size=32, mean=(0.5071, 0.4867, 0.4408), std=(0.2675, 0.2565, 0.2761))
    config.scenario.update(base_classes=base_classes, classes_per_task=10, class_order="pycil")
    config.augment.update(crop="pad", flip=True, brightness=63 / 255)
    config.model.backbone = "resnet32a" if method in _PYCIL_EPOCHS else "resnet32"
    base_epochs, epochs = _PYCIL_EPOCHS.get(method, (160, 160))
    config.train.update(base_epochs=base_epochs, epochs=epochs, batch_size=128)
    return config


def pilot_vit(method: str, source: str) -> ConfigDict:
    """ViT-B/16 from ImageNet-21K, in ten tasks. PILOT's recipe for ImageNet-R serves for all sets but CIFAR-100."""
    config, is_cifar = default_config(method), source == "cifar100"
    crop_fraction = 1.0 if is_cifar and method in ("ranpac", "coda_prompt") else 224 / 256
    config.data.update(source=source, image_size=224, crop_fraction=crop_fraction, keep_aspect=True)
    config.data.update(mean=(0.0,), std=(1.0,), interpolation="bilinear" if method == "coda_prompt" else "bicubic")
    classes = 10 if is_cifar else 20
    config.scenario.update(base_classes=classes, classes_per_task=classes, class_order="pycil")
    config.augment.update(crop="resized", area=(0.08 if method == "coda_prompt" else 0.05, 1.0), flip=True)
    config.model.update(backbone="vit", architecture=_VIT_B16, weights="timm/vit_base_patch16_224.augreg_in21k")
    if method == "l2p":
        epochs, batch_size = (5, 16) if is_cifar else (10, 32)
    elif method == "coda_prompt":
        epochs, batch_size = 20 if is_cifar else 50, 128
    else:
        epochs, batch_size = (20, 48) if is_cifar else (20 if method == "ease" else 10, 16)
        if not is_cifar and method != "simplecil":
            config.method.update(learning_rate=0.05, weight_decay=0.005)
    config.train.update(base_epochs=epochs, epochs=epochs, batch_size=batch_size)
    return config


def lo2ln_rival(method: str, source: str) -> ConfigDict:
    """LO2LN's protocol, with the rates, schedules and weights that its authors gave this rival."""
    config, is_eyepacs = load_config(f"lo2ln_{source}", {"method.name": method}), source == "eyepacs"
    milestones = None if method == "podnet" else (1 / 3, 2 / 3) if is_eyepacs else (0.4, 0.8)
    config.method.update(base_milestones=milestones, milestones=milestones, weight_decay=5e-4, memory_per_class=20)
    config.method.update(backbone_share=0.01, balanced_sampling=source != "cch5000")
    if method == "podnet" and is_eyepacs:
        config.method.update(backbone_share=0.1, spatial_weight=3.0, balancing_rate=0.05)
    elif method == "podnet":
        config.method.update(flat_weight=8.0, balancing_rate=0.01)
    elif method == "ucir" and is_eyepacs:
        config.method.top_k = 1
    return config


def small_from_scratch(method: str) -> ConfigDict:
    config = load_config("finetune_digits", {"method.name": method})
    config.method.update(base_milestones=None, milestones=None)
    if "buffer_size" in config.method:
        config.method.buffer_size = 200
    return config


def small_pretrained(method: str) -> ConfigDict:
    config = default_config(method)
    config.data.update(source="digits", image_size=56)
    config.model.update(backbone="dinov2_small", weights="facebook/dinov2-small")
    config.augment.crop = "none"
    config.train.update(base_epochs=1, epochs=1, batch_size=16)
    return config
