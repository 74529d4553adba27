import re

from tests.support import ROOT

# As in docs/architecture.md: a part may import only from those after it.
LAYERS = "train cli classifier experiment report learner inspection deploy model config methods memory heads "
LAYERS += "optim engine evaluation data backbones ops losses store options faults errors"


def test_imports_point_down():
    order = LAYERS.split()
    for path in (ROOT / "jcil").rglob("*.py"):
        part = path.relative_to(ROOT / "jcil").parts[0].removesuffix(".py")
        if part != "__init__":
            imported = set(re.findall(r"from jcil(?:\.| import )([a-z]\w*)", path.read_text()))
            assert imported <= set(order[order.index(part) :]), path
