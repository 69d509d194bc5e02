"""Emission tomography reconstruction by ML-EM, on any GPU or vectorised on the CPU.

Each function mirrors a `recon` command, and takes its options under the same names.
"""

from ._commands import devices, ecm, info, reconstruct, simulate, verify
from ._projector import Projector
from ._results import Facts, Reconstruction, Simulation
from ._stacks import reconstruct_stack

__all__ = [
    "Facts",
    "Projector",
    "Reconstruction",
    "Simulation",
    "devices",
    "ecm",
    "info",
    "reconstruct",
    "reconstruct_stack",
    "simulate",
    "verify",
]
