"""Class-incremental image classification in JAX."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jcil.classifier import Classifier
    from jcil.config import default_config, load_config
    from jcil.errors import DivergenceError, UserError
    from jcil.experiment import run_experiment
    from jcil.learner import Learner
    from jcil.model import Model

__version__ = "0.1.0"
__all__ = [
    "Classifier",
    "DivergenceError",
    "Learner",
    "Model",
    "UserError",
    "default_config",
    "load_config",
    "run_experiment",
]

# Imported on first use, so that `jcil --help` does not wait for JAX.
_MODULES = {
    "Classifier": "classifier",
    "DivergenceError": "errors",
    "Learner": "learner",
    "Model": "model",
    "UserError": "errors",
    "default_config": "config",
    "load_config": "config",
    "run_experiment": "experiment",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'jcil' has no attribute {name!r}")
    return getattr(importlib.import_module(f"jcil.{_MODULES[name]}"), name)
