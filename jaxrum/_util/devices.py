"""What the loops need to know of the device that they run on."""

import jax

# An accelerator keeps about this many times as many lanes busy as one CPU core does.
_ACCELERATOR_BREADTH = 128


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def breadth() -> int:
    """The factor by which lanes and tiles are wider than on a CPU core."""
    return 1 if on_cpu() else _ACCELERATOR_BREADTH
