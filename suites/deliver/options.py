"""The options of `deliver`, and the processes that its laws need for each Keras backend."""

from typing import Annotated, Literal, get_args

from msgspec import Meta, Struct

from feedcheck.core import Host
from feedcheck.toolkit import installed, missing

Kind = Literal["arrays", "generator", "py-dataset", "tf-data", "distributed", "torch", "grain"]
Backend = Literal["jax", "torch", "tensorflow"]

NEEDS: dict[Kind, list[str]] = {
    "arrays": ["numpy"],
    "generator": ["numpy"],
    "py-dataset": ["keras"],
    "tf-data": ["tensorflow"],
    "distributed": ["tensorflow"],
    "torch": ["torch", "numpy"],
    "grain": ["grain"],
}
TENSORFLOW_KINDS = ("tf-data", "distributed")


class Options(Struct, frozen=True):
    sources: Annotated[
        Literal["installed"] | Annotated[tuple[Kind, ...], Meta(min_length=1)],
        Meta(
            description="The sources that the adapter accepts: all that are installed, or a list."
        ),
    ] = "installed"
    reiterable: Annotated[
        bool, Meta(description="Whether what the adapter returns can be iterated again.")
    ] = True
    end_to_end: Annotated[
        Literal["off", "result", "source"],
        Meta(description="What Keras is given: the adapter's result, or the source itself."),
    ] = "off"
    backends: Annotated[
        Annotated[tuple[Backend, ...], Meta(min_length=1)],
        Meta(description="The Keras backends on which the end-to-end laws run."),
    ] = get_args(Backend)
    sample_weights: Annotated[
        bool, Meta(description="Whether the adapter must pass on a source's sample weights.")
    ] = True

    @property
    def declared(self) -> list[Kind]:
        return [kind for kind in NEEDS if self.sources == "installed" or kind in self.sources]

    @property
    def available(self) -> list[Kind]:
        return [kind for kind in self.declared if not missing(NEEDS[kind])]


def _host(backend: str) -> Host:
    return Host(backend, {"KERAS_BACKEND": backend})


def adapter_hosts(options: Options) -> list[Host]:
    """Give TensorFlow sources their own process, because forking after TensorFlow is unsafe."""
    other = next(filter(installed, ("torch", "jax", "tensorflow")), "")
    names = ["tensorflow" if kind in TENSORFLOW_KINDS else other for kind in options.available]
    return [_host(name) if name else Host() for name in dict.fromkeys(names or [""])]


def trainer_hosts(options: Options) -> list[Host]:
    if options.end_to_end == "off":
        return adapter_hosts(options)[:1]
    backends = ["tensorflow"] if options.declared == ["distributed"] else options.backends
    return [_host(backend) for backend in dict.fromkeys(backends)]
