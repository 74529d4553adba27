"""DER on EyePACS, in LO2LN's protocol.

jcil train --config der_eyepacs
"""

from jcil.configs._protocols import lo2ln_rival
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    return lo2ln_rival("der", "eyepacs")
