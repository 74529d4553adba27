"""The one training loop. It owns gradients, `jit`, sharding and checkpoints, and knows no method."""
