"""L2P at a size for a laptop. With another data.source it learns any small image set.

jcil train --config l2p_digits
"""

from jcil.configs._protocols import small_pretrained
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = small_pretrained("l2p")
    # The paper's 25 tokens of prompts would drown an image of 16 patches.
    config.method.update(pool_size=4, top_k=2, length=1, learning_rate=0.003)
    config.train.update(base_epochs=3, epochs=3)
    return config
