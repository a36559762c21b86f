"""What every result on a fitted model says about where the model came from."""

from collections.abc import Iterable, Mapping

from jaxrum.protocol.model import Model


def fitted(
    model: Model, notes: Iterable[str], coefficients: Mapping[str, float] | None = None
) -> Model:
    """A model whose numbers are estimates, with what its fit had to say."""
    assert model.items is not None
    best = model.items[int(model.merits.argmax())]
    caution = (
        f"The model is fitted to data, and its best item is {best!r}. Its estimates are taken as "
        "the truth here, so their own uncertainty is not counted."
    )
    return model.with_origin((caution, *at_which_values(coefficients or {}), *notes))


def at_which_values(coefficients: Mapping[str, float]) -> list[str]:
    listed = ", ".join(f"{name} ({value:.4g})" for name, value in coefficients.items())
    return [
        f"The utilities, and what is simulated from them, are at equal values for every item of: "
        f"{listed}. Those coefficients then have no effect."
    ] * bool(coefficients)
