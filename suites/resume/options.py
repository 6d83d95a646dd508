"""The options of `resume`."""

from typing import Annotated, Literal

from msgspec import Meta

from feedcheck.suites.programs.options import RestartOptions, contradiction

NO_STATE_TO_FILL = "dcp fills in a new loader's state, and this loader has none until it yields"


class Options(RestartOptions, frozen=True):
    json: Annotated[
        Literal["auto", "required", "off"],
        Meta(description="Whether a state must survive JSON. With auto, JSON may raise instead."),
    ] = "auto"
    stores: Annotated[
        tuple[Literal["torch-save", "dcp"], ...],
        Meta(description="The checkpoint stores whose laws are turned on."),
    ] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.trainer == "grain" and self.json == "off":
            raise contradiction("trainer=grain", "json=off", "Grain always saves as JSON")
        if self.state_field and self.uses("dcp"):
            asked = "stores=dcp" if "dcp" in self.stores else f"trainer={self.trainer}"
            raise contradiction(asked, "state_field", NO_STATE_TO_FILL)

    def uses(self, store: str) -> bool:
        """Return whether the user or the trainer keeps checkpoints in this store."""
        is_required = store == "json" and self.json == "required"
        return is_required or store in (*self.stores, self.habits.store)
