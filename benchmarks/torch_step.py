"""A bare PyTorch training step: channels-last, in bfloat16 where that is faster, and on a GPU compiled and captured."""

import functools
import time

import torch

from benchmarks.torch_methods import CLASSES


def timed_steps(steps, kind, backbone, batch_size, side):
    """Images a second. The step is built and warmed up in the first such call."""
    step = _built(kind, backbone, batch_size, side)
    start = time.perf_counter()
    step(steps)
    return steps * batch_size / (time.perf_counter() - start)


@functools.lru_cache(maxsize=2)
def _built(*arguments):
    (step := TorchStep(*arguments))(1)
    return step


class TorchStep:
    def __init__(self, kind, backbone, batch_size, side):
        self.on_gpu = torch.cuda.is_available()
        device = "cuda" if self.on_gpu else "cpu"
        layout = torch.channels_last
        self.is_mixed = self.on_gpu or torch.ops.mkldnn._is_mkldnn_bf16_supported()
        self.method = self.loss = kind(backbone).to(device, memory_format=layout)
        self.x = torch.randn(kind.views * batch_size, 3, side, side, device=device).to(memory_format=layout)
        self.y = torch.randint(CLASSES, (batch_size,), device=device).repeat(kind.views)
        trained = [parameter for parameter in self.method.parameters() if parameter.requires_grad]
        self.momenta = {kernel: torch.zeros_like(kernel) for kernel in trained if kind.uses_muon and kernel.ndim == 4}
        rest = [parameter for parameter in trained if parameter not in self.momenta]
        self.optimizer = torch.optim.SGD(rest, 0.01, momentum=0.9, weight_decay=5e-4, fused=self.on_gpu or None)
        self._step()
        self._run = self._captured() if self.on_gpu else self._step

    def __call__(self, steps):
        for _ in range(steps):
            self._run()
        if self.on_gpu:
            torch.cuda.synchronize()

    def _step(self):
        self.method.zero_grad()
        with torch.autocast(self.x.device.type, torch.bfloat16, enabled=self.is_mixed, cache_enabled=False):
            loss = self.loss(self.x, self.y)
        loss.backward()
        self.optimizer.step()
        self._muon()

    @torch.no_grad()
    def _muon(self, rate=0.002):
        for kernel, momentum in self.momenta.items():
            x = (kernel.grad + 0.9 * momentum.mul_(0.9).add_(kernel.grad)).flatten(1)
            x = (x / x.norm()).to(torch.bfloat16 if self.on_gpu else x.dtype)
            for _ in range(5):
                gram = x @ x.T
                x = 3.4445 * x + (-4.775 * gram + 2.0315 * gram @ gram) @ x
            moved = kernel / kernel.norm() - rate * (x / x.norm()).reshape(kernel.shape)
            kernel.copy_(len(kernel) ** 0.5 * moved / moved.norm())

    def _captured(self):
        torch.backends.cudnn.benchmark = True
        self.loss = torch.compile(self.method, dynamic=False)
        stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(3):
                self._step()
        torch.cuda.current_stream().wait_stream(stream)
        self.method.zero_grad()
        with torch.cuda.graph(graph):
            self._step()
        return graph.replay
