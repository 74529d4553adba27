"""L2P at a size for a laptop. With another data.source it learns any small image set.

jcil train --config l2p_digits
"""

from jcil.configs._protocols import small_pretrained
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    return small_pretrained("l2p")
