"""The methods, by the name that `method.name` gives."""

from jcil.methods.base import Method
from jcil.methods.co2l import Co2l
from jcil.methods.fact import Fact
from jcil.methods.finetune import Finetune
from jcil.methods.lo2ln import Lo2ln

METHODS: dict[str, type[Method]] = {"co2l": Co2l, "fact": Fact, "finetune": Finetune, "lo2ln": Lo2ln}
