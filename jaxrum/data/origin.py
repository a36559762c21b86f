"""What every result on a fitted model says about where the model came from."""

from collections.abc import Iterable

from jaxrum.protocol.model import Model


def fitted(model: Model, notes: Iterable[str]) -> Model:
    """A model whose numbers are estimates, with what its fit had to say."""
    assert model.items is not None
    best = model.items[int(model.merits.argmax())]
    caution = (
        f"The model is fitted to data, and its best item is {best!r}. Its estimates are taken as "
        "the truth here, so their own uncertainty is not counted."
    )
    return model.with_origin((caution, *notes))
