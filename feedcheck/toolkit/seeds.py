"""Seeding, saving and restoring the global random generators of Python, numpy and torch."""

import random
import sys
from typing import Any, NamedTuple


def seed_globals(seed: int) -> None:
    random.seed(seed)
    if "numpy" in sys.modules:
        sys.modules["numpy"].random.seed(seed % 2**32)
    if "torch" in sys.modules:
        sys.modules["torch"].default_generator.manual_seed(seed)
    if cuda := cuda_in_use():
        cuda.manual_seed_all(seed)


def cuda_in_use() -> Any:
    """Return `torch.cuda` if CUDA is initialised. feedcheck never initialises CUDA itself."""
    cuda = sys.modules.get("torch.cuda")
    return cuda if cuda and cuda.is_initialized() else None


class GlobalGenerators(NamedTuple):
    """The states that the global random generators had at one moment."""

    python: Any
    numpy: Any
    torch: Any
    cuda: Any = None

    @classmethod
    def capture(cls) -> "GlobalGenerators":
        numpy, torch = sys.modules.get("numpy"), sys.modules.get("torch")
        on_cpu = numpy and numpy.random.get_state(), torch and torch.get_rng_state()
        return cls(random.getstate(), *on_cpu, cuda_in_use() and cuda_in_use().get_rng_state_all())

    def restore(self) -> None:
        random.setstate(self.python)
        if self.numpy is not None:
            sys.modules["numpy"].random.set_state(self.numpy)
        if self.torch is not None:
            sys.modules["torch"].set_rng_state(self.torch)
        if self.cuda is not None:
            sys.modules["torch.cuda"].set_rng_state_all(self.cuda)
