"""Each method's loss in PyTorch, on a batch that is already augmented and on the device.

Labels from `OLD` on are new classes. Nothing here depends on a tensor's value, so a CUDA graph can capture it.
"""

import copy

import torch
from torch import nn
from torch.nn import functional as F

from benchmarks.torch_networks import ResNet

CLASSES, OLD = 8, 6


def cosine(features, weights):
    with torch.autocast(features.device.type, enabled=False):
        return F.normalize(features.float()) @ F.normalize(weights.float()).T


def frozen(module):
    return copy.deepcopy(module).requires_grad_(False).eval()


def distillation(logits, teacher, temperature):
    logs = (F.log_softmax(each / temperature, 1) for each in (logits, teacher.detach()))
    return temperature**2 * F.kl_div(*logs, reduction="batchmean", log_target=True)


class Prototype(nn.Module):
    views, rows, uses_muon = 1, CLASSES, False

    def __init__(self, backbone):
        super().__init__()
        self.network = ResNet(backbone)
        self.weights = nn.Parameter(0.1 * torch.randn(self.rows, self.network.width))

    def forward(self, x, y):
        return F.cross_entropy(16 * cosine(self.network(x), self.weights), y)


class Fact(Prototype):
    rows = 2 * CLASSES

    def forward(self, x, y):
        hidden, partner = self.network.lower(x), torch.rand(len(y), device=y.device).argsort()
        share = torch.sin(torch.rand((), device=y.device) * torch.pi / 2) ** 2  # Beta(½, ½).
        clean = 16 * cosine(self.network.upper(hidden), self.weights)
        mixed = 16 * cosine(self.network.upper(share * hidden + (1 - share) * hidden[partner]), self.weights)
        virtual, known = CLASSES + mixed[:, CLASSES:].argmax(1), mixed[:, :CLASSES].argmax(1)
        extra = F.cross_entropy(clean.scatter(1, y[:, None], -1e9), CLASSES + clean[:, CLASSES:].argmax(1))
        pairs = F.cross_entropy(mixed, virtual, reduction="none")
        pairs = pairs + F.cross_entropy(mixed.scatter(1, virtual[:, None], -1e9), known, reduction="none")
        differs = y != y[partner]
        return F.cross_entropy(clean[:, :CLASSES], y) + 0.001 * (extra + (pairs * differs).sum() / differs.sum())


class Multilayer(Prototype):
    views, uses_muon = 2, True

    def forward(self, x, y):
        logits = 10 * cosine(self.network(x), self.weights)
        return F.cross_entropy(logits, y) + distillation(logits, logits.roll(len(y) // 2, 0), 4)


class Drift(Prototype):
    rows, uses_muon = 4 * CLASSES, True

    def __init__(self, backbone):
        super().__init__(backbone)
        self.past = frozen(self.network)
        self.register_buffer("past_weights", self.weights.detach()[: 4 * OLD].clone())

    def forward(self, x, y):
        logits, teacher = 16 * cosine(self.network(x), self.weights), 16 * cosine(self.past(x), self.past_weights)
        loss = (F.cross_entropy(logits, 4 * y, reduction="none") * torch.where(y < OLD, 0.5, 1)).mean()
        return loss + distillation(logits[:, : 4 * OLD], teacher, 2)


class Co2l(nn.Module):
    views, uses_muon = 2, False

    def __init__(self, backbone):
        super().__init__()
        width = (network := ResNet(backbone)).width
        self.network = nn.Sequential(network, nn.Linear(width, width), nn.ReLU(), nn.Linear(width, 128))
        self.past = frozen(self.network).train()

    def forward(self, x, y):
        others = ~torch.eye(len(y), dtype=torch.bool, device=y.device)
        now, past = (cosine(z, z).masked_fill(~others, -1e4) for z in (self.network(x), self.past(x)))
        positives = (y[:, None] == y) & others
        contrast = -((now / 0.5).log_softmax(1) * positives).sum(1) / positives.sum(1).clamp(min=1)
        ird = -((past / 0.01).softmax(1) * (now / 0.2).log_softmax(1)).sum(1)
        return (0.5 / 0.07 * contrast * (y >= OLD) + ird).mean()


class Lo2ln(nn.Module):
    """Task 1, with the teacher as a second network. Every other epoch, the new branch rests."""

    views, uses_muon, rests = 1, False, False

    def __init__(self, backbone):
        super().__init__()
        network = ResNet(backbone)
        self.old, self.teacher, self.branch = frozen(network), frozen(network), network.upper
        self.u, self.v = (nn.Parameter(torch.randn(rows, network.width)) for rows in (CLASSES, CLASSES - OLD))
        self.scale = nn.Parameter(torch.ones(()))
        self.register_buffer("old_weights", torch.randn(OLD, network.width))

    def forward(self, x, y):
        hidden = self.old.lower(x)
        with torch.set_grad_enabled(not self.rests):
            current, u = self.branch(hidden), self.u * 1
        weights = torch.cat([torch.cat([self.old_weights, self.v]), u], 1)
        similarities = cosine(torch.cat([self.old.upper(hidden), current], 1), weights)
        logits = self.scale * similarities
        losses = F.cross_entropy(logits, y, reduction="none")
        loss = ((1 - (-losses.detach()).exp()) * losses).mean()
        loss = loss + distillation(logits[:, :OLD], cosine(self.teacher(x), self.old_weights), 2)
        shortfall = (0.4 - similarities.gather(1, y[:, None]) + similarities[:, OLD:].topk(2).values).relu()
        loss = loss + 10 * (shortfall.mean(1) * (y < OLD)).mean()
        return loss if self.rests else loss + F.cross_entropy(cosine(current, u), y)


class RestingLo2ln(Lo2ln):
    rests = True


class Finetune(nn.Module):
    views, uses_muon = 1, False

    def __init__(self, backbone):
        super().__init__()
        network = ResNet(backbone)
        self.network = nn.Sequential(network, nn.Linear(network.width, CLASSES))

    def forward(self, x, y):
        return F.cross_entropy(self.network(x), y)


class Er(Finetune):
    views = 2  # The batch, and as many rows from the reservoir.


class Derpp(Finetune):
    views = 3

    def forward(self, x, y):
        (now, recalled, relearned), (labels, _, old_labels) = map(self.network, x.chunk(3)), y.chunk(3)
        stored = torch.zeros_like(recalled)
        return (
            F.cross_entropy(now, labels)
            + 0.1 * F.mse_loss(recalled, stored)
            + 0.5 * F.cross_entropy(relearned, old_labels)
        )


class Icarl(Finetune):
    def __init__(self, backbone):
        super().__init__(backbone)
        self.past = frozen(self.network)

    def forward(self, x, y):
        new = y[:, None] == torch.arange(OLD, CLASSES, device=y.device)
        targets = torch.cat([self.past(x)[:, :OLD].float().sigmoid(), new.float()], 1)
        return F.binary_cross_entropy_with_logits(self.network(x).float(), targets)


class Adapters(Prototype):
    """A bottleneck beside the MLP of each block of a frozen DINOv2-small."""

    def __init__(self, backbone):
        import timm

        nn.Module.__init__(self)
        self.network = timm.create_model("vit_small_patch14_dinov2", img_size=168).requires_grad_(False)
        self.adapters = nn.ModuleList(
            nn.Sequential(nn.Linear(384, 64), nn.ReLU(), nn.Dropout(0.1), nn.Linear(64, 384)) for _ in range(12)
        )
        self.weights = nn.Parameter(torch.randn(CLASSES, 384))

    def forward(self, x, y):
        x = self.network._pos_embed(self.network.patch_embed(x))
        for block, adapter in zip(self.network.blocks, self.adapters, strict=True):
            x = x + block.ls1(block.attn(block.norm1(x)))
            x = x + block.ls2(block.mlp(block.norm2(x))) + 0.1 * adapter(x)
        return F.cross_entropy(cosine(self.network.norm(x[:, 0]), self.weights), y)
