"""The global random generators, of whichever libraries this process has loaded."""

import random
import sys
from typing import Any, NamedTuple


def _numpy() -> Any:
    return sys.modules["numpy"].random if "numpy" in sys.modules else None


def _torch() -> Any:
    return getattr(sys.modules.get("torch"), "default_generator", None)


def seed_globals(seed: int) -> None:
    random.seed(seed)
    if numpy := _numpy():
        numpy.seed(seed % 2**32)
    if torch := _torch():
        torch.manual_seed(seed)


class GlobalGenerators(NamedTuple):
    """Their states at one moment."""

    python: Any
    numpy: Any
    torch: Any

    @classmethod
    def capture(cls) -> "GlobalGenerators":
        numpy, torch = _numpy(), _torch()
        return cls(random.getstate(), numpy and numpy.get_state(), torch and torch.get_state())

    def restore(self) -> None:
        random.setstate(self.python)
        if self.numpy is not None:
            _numpy().set_state(self.numpy)
        if self.torch is not None:
            _torch().set_state(self.torch)
