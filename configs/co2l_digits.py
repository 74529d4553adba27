"""Co2L at a size for a laptop. With another data.source and data.image_size it learns any small image set.

    jcil train --config co2l_digits

Expect a last accuracy near 96, in under a minute on 2 cores.
"""

from ml_collections import ConfigDict

from jcil import default_config


def get_config() -> ConfigDict:
    config = default_config("co2l")
    config.data.update(source="digits", image_size=16)
    config.model.backbone = "resnet8"
    config.train.update(base_epochs=15, epochs=10, batch_size=64)
    config.method.update(
        learning_rate=0.05, temperature=0.2, probe_epochs=10, probe_batch_size=64, probe_learning_rate=0.3
    )
    config.method.update(buffer_size=400, probe_whitening=True)
    return config
