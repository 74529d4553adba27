"""RanPAC at a size for a laptop. With another data.source it learns any small image set.

jcil train --config ranpac_digits
"""

from jcil.configs._protocols import small_pretrained
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = small_pretrained("ranpac")
    config.method.random_features = 2000
    return config
