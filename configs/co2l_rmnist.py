"""Co2L on rotated MNIST: the ten digits at 20 random angles in turn, with 200 stored images.

    jcil train --config co2l_rmnist

Published: 97.9; with --config.method.buffer_size=500, 98.7. The authors' code tests the last angle alone,
which is the table's "newest" column; "accuracy" covers every angle seen. Run time on a GPU: not measured.
"""

from ml_collections import ConfigDict

from jcil import default_config


def get_config() -> ConfigDict:
    config = default_config("co2l")
    config.data.update(source="mnist", image_size=28, channels=1, mean=(0.0,), std=(1.0,))
    config.scenario.rotations = 20
    config.augment.update(crop="resized", area=(0.7, 1.0))
    config.model.backbone = "mnist_convnet"
    config.train.update(base_epochs=100, epochs=20, batch_size=512)
    config.method.update(buffer_size=200, domain_incremental=True, learning_rate=0.01, warmup_epochs=0)
    config.method.update(temperature=0.1, embedding_size=500, unit_embeddings=False)
    return config
