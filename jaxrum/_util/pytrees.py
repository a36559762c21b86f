"""A base for the pytrees whose methods the host calls at every step."""

import equinox as eqx


class QuickModule(eqx.Module):
    """Equinox wraps a method in a pytree at each lookup, which takes 0.1 ms. This does not."""

    __getattribute__ = object.__getattribute__
