import pytest

from tests import layouts
from tests.support import TINY


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    layouts.write_folders(folder := tmp_path_factory.mktemp("photos"), classes=4, train=9, test=3)
    return folder


@pytest.fixture(scope="session")
def settings(photos):
    """Two tasks of two classes. Neither a batch nor a test set divides among four devices."""
    return TINY | {"data.source": str(photos), "scenario.base_classes": 2, "train.batch_size": 7}
