"""WA at a size for a laptop. With another data.source it learns any small image set.

jcil train --config wa_digits
"""

from jcil.configs._protocols import small_from_scratch
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    return small_from_scratch("wa")
