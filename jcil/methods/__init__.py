"""The methods, by the name that `method.name` gives, and what a method of one's own needs."""

from jcil.backbones.hooks import Hooks
from jcil.engine.phase import Batch, Phase, State, Task
from jcil.engine.teacher import Teacher
from jcil.methods.aper import Aper
from jcil.methods.base import Method
from jcil.methods.co2l import Co2l
from jcil.methods.coda_prompt import CodaPrompt
from jcil.methods.der import Der
from jcil.methods.derpp import Derpp
from jcil.methods.drift import Drift
from jcil.methods.ease import Ease
from jcil.methods.er import Er
from jcil.methods.ewc import Ewc
from jcil.methods.fact import Fact
from jcil.methods.fecam import Fecam
from jcil.methods.finetune import Finetune
from jcil.methods.frozen import Frozen
from jcil.methods.icarl import Icarl
from jcil.methods.joint import Joint
from jcil.methods.l2p import L2p
from jcil.methods.lo2ln import Lo2ln
from jcil.methods.lwf import Lwf
from jcil.methods.multilayer import Multilayer
from jcil.methods.podnet import Podnet
from jcil.methods.probe import Probe
from jcil.methods.prototype import Prototype
from jcil.methods.ranpac import Ranpac
from jcil.methods.simplecil import Simplecil
from jcil.methods.ucir import Ucir
from jcil.methods.wa import Wa
from jcil.methods.whole_network import Rehearsal, WholeNetwork

# A method's name is that of its file.
METHODS: dict[str, type[Method]] = {
    method.__module__.rpartition(".")[2]: method
    for method in (
        *(Probe, Frozen, Fact, Lo2ln, Co2l, Multilayer, Drift),
        *(Finetune, Joint, Er, Derpp, Icarl, Prototype),
        *(Simplecil, Aper, Ranpac, Fecam, Ease, L2p, CodaPrompt),
        *(Lwf, Ewc, Wa, Ucir, Podnet, Der),
    )
}

__all__ = [
    "METHODS", "Aper", "Batch", "Co2l", "CodaPrompt", "Der", "Derpp", "Drift", "Ease", "Er", "Ewc", "Fact", "Fecam",
    "Finetune", "Frozen", "Hooks", "Icarl", "Joint", "L2p", "Lo2ln", "Lwf", "Method", "Multilayer", "Phase",
    "Podnet", "Probe", "Prototype", "Ranpac", "Rehearsal", "Simplecil", "State", "Task", "Teacher", "Ucir", "Wa",
    "WholeNetwork",
]  # fmt: skip
