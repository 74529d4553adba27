"""PODNet on HAM10000, in LO2LN's protocol.

jcil train --config podnet_ham10000
"""

from jcil.configs._protocols import lo2ln_rival
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    return lo2ln_rival("podnet", "ham10000")
