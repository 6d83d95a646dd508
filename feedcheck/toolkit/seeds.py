"""The global random generators, of whichever libraries this process has loaded."""

import random
import sys
from typing import Any, NamedTuple


def seed_globals(seed: int) -> None:
    random.seed(seed)
    if "numpy" in sys.modules:
        sys.modules["numpy"].random.seed(seed % 2**32)
    if "torch" in sys.modules:
        sys.modules["torch"].default_generator.manual_seed(seed)


class GlobalGenerators(NamedTuple):
    """Their states at one moment."""

    python: Any
    numpy: Any
    torch: Any

    @classmethod
    def capture(cls) -> "GlobalGenerators":
        numpy, torch = sys.modules.get("numpy"), sys.modules.get("torch")
        return cls(
            random.getstate(), numpy and numpy.random.get_state(), torch and torch.get_rng_state()
        )

    def restore(self) -> None:
        random.setstate(self.python)
        if self.numpy is not None:
            sys.modules["numpy"].random.set_state(self.numpy)
        if self.torch is not None:
            sys.modules["torch"].set_rng_state(self.torch)
