"""DINOv2-small in the other runtimes, each at its best settings. Run as a script, it labels a folder of JPEG files.

    python benchmarks/peers.py prepare MODELS IMAGES
    python benchmarks/peers.py RUNTIME MODELS IMAGES      prints the seconds, without start-up

Each core decodes and runs batches of its own, which beats spreading one batch over the cores.
"""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "CI": "true", "NNCF_CI": "1"}  # The last two silence OpenVINO's.
SIDE, BATCH, CORES = 224, 2, len(os.sched_getaffinity(0))


def pixels(files):
    def read(file):
        with Image.open(file) as image:
            image.draft(None, (SIDE, SIDE))
            return image.resize((SIDE, SIDE), Image.Resampling.BILINEAR)

    return np.stack([*map(read, files)]).transpose(0, 3, 1, 2).astype(np.float32, order="C") / 64 - 2


def torch_network():
    import torch
    import transformers

    class Features(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.network = transformers.AutoModel.from_pretrained("facebook/dinov2-small")
            embeddings = self.network.embeddings  # Their positions are resized once, not in every call.
            positions = embeddings.interpolate_pos_encoding(torch.zeros(1, 1 + (SIDE // 14) ** 2, 384), SIDE, SIDE)
            embeddings.position_embeddings = torch.nn.Parameter(positions)

        def forward(self, images):
            return self.network(images).pooler_output

    return Features().eval().requires_grad_(False)


def prepare(models, files):
    import nncf
    import openvino
    import torch
    from onnxruntime import quantization

    models.mkdir(exist_ok=True)
    for name, batch in [("float", BATCH), ("single", 1)]:
        example = (torch.from_numpy(pixels(files[:batch])),)
        torch.onnx.export(
            torch_network(), example, models / f"{name}.onnx", input_names=["images"], external_data=False
        )
    quantization.quantize_dynamic(models / "float.onnx", models / "int8.onnx", op_types_to_quantize=["MatMul"])
    samples = nncf.Dataset([pixels(files[start : start + BATCH]) for start in range(0, 8, BATCH)])
    network = openvino.convert_model(models / "float.onnx")
    network = nncf.quantize(network, samples, model_type=nncf.ModelType.TRANSFORMER, subset_size=4)
    openvino.save_model(network, models / "int8.xml")


def onnx_runtime(name, models, threads=1):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(models / name, options)
    return lambda images: session.run(None, {"images": images})[0]


def open_vino(name, models):
    """It takes bfloat16 by itself where the processor has that."""
    import openvino

    compiled = openvino.compile_model(models / name, "CPU", {"NUM_STREAMS": CORES, "PERFORMANCE_HINT": "THROUGHPUT"})
    return lambda images: compiled.create_infer_request().infer([images])[0]


def pytorch(models):
    import torch

    torch.set_num_threads(1)
    dtype = torch.bfloat16 if torch.ops.mkldnn._is_mkldnn_bf16_supported() else torch.float32
    network = torch_network().to(dtype)
    return lambda images: network(torch.from_numpy(images).to(dtype))


RUNTIMES = {
    "ONNX Runtime": partial(onnx_runtime, "float.onnx"),
    "ONNX Runtime in int8": partial(onnx_runtime, "int8.onnx"),
    "OpenVINO": partial(open_vino, "float.onnx"),
    "OpenVINO in int8": partial(open_vino, "int8.xml"),
    "PyTorch": pytorch,
}


def seconds_to_label(run, files):
    batches = [files[start : start + BATCH] for start in range(0, len(files), BATCH)]
    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(lambda batch: run(pixels(batch)), batches[: 2 * CORES]))
        start = time.perf_counter()
        list(pool.map(lambda batch: run(pixels(batch)), batches))
        return time.perf_counter() - start


if __name__ == "__main__":
    job, folder, images = sys.argv[1], Path(sys.argv[2]), sorted(Path(sys.argv[3]).rglob("*.jpg"))
    if job == "prepare":
        prepare(folder, images)
    else:
        print(seconds_to_label(RUNTIMES[job](folder), images))
