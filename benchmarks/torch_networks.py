"""jcil's ResNets in PyTorch, split where FACT mixes and LO2LN branches."""

from torch import nn

SHAPES = {
    "resnet20": (16, (3, 3, 3), False),
    "resnet18": (64, (2, 2, 2, 2), True),
    "resnet18_cifar": (64, (2, 2, 2, 2), False),
}


def normed(inputs, outputs, size, stride=1):
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs))


class Block(nn.Module):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.body = nn.Sequential(normed(inputs, outputs, 3, stride), nn.ReLU(True), normed(outputs, outputs, 3))
        self.shortcut = normed(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x):
        return (self.body(x) + self.shortcut(x)).relu_()


class ResNet(nn.Module):
    def __init__(self, name):
        super().__init__()
        width, blocks, downsample = SHAPES[name]
        stem = [normed(3, width, 7, 2) if downsample else normed(3, width, 3), nn.ReLU(True)]
        stages = [nn.Sequential(*stem, nn.MaxPool2d(3, 2, 1) if downsample else nn.Identity())]
        for index, count in enumerate(blocks):
            stride = 2 if index else 1
            first, width = Block(width, stride * width, stride), stride * width
            stages.append(nn.Sequential(first, *(Block(width, width, 1) for _ in range(count - 1))))
        self.width, self.lower = width, nn.Sequential(*stages[:3])
        self.upper = nn.Sequential(*stages[3:], nn.AdaptiveAvgPool2d(1), nn.Flatten())

    def forward(self, x):
        return self.upper(self.lower(x))
