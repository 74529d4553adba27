"""Compares jcil's pretrained ResNet-18 with torchvision's, on the images that the tests record.

python benchmarks/pretrained_agreement.py    # needs torch and torchvision beside jcil
"""

import huggingface_hub
import jax
import numpy as np
import safetensors.torch
import torch
import torchvision

from jcil.models.backbone import Backbone, ModelOptions

WEIGHTS = "timm/resnet18.tv_in1k"

reference = torchvision.models.resnet18().eval()
reference.load_state_dict(safetensors.torch.load_file(huggingface_hub.hf_hub_download(WEIGHTS, "model.safetensors")))
reference.fc = torch.nn.Identity()

for side in (224, 84):
    images = np.sin(np.arange(2 * side * side * 3) ** 1.5 / 1000).reshape(2, side, side, 3).astype(np.float32)
    with torch.no_grad():
        expected = reference(torch.from_numpy(images).permute(0, 3, 1, 2)).numpy()
    backbone = Backbone(ModelOptions("resnet18", WEIGHTS, "float32"), (side, side, 3))
    with jax.default_matmul_precision("highest"):
        features = jax.jit(backbone.infer)(*backbone.init(np.random.default_rng()), images)
    print(f"{side} px: the features differ by at most {np.abs(features - expected).max():.1e}")
    print("  PyTorch's first features:", np.round(expected[:, :6].astype(float), 5).tolist())
