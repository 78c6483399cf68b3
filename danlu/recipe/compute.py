from typing import Literal

from pydantic import Field, field_validator

from danlu.recipe.base import Section


class Compute(Section):
    """Where the work runs. Naming an `accelerator` chooses larger defaults, and so builds another
    model. No other key changes a fingerprint, though hardware changes rounding and dropout."""

    dask: str = Field("local", pattern=r"^(local|(tcp|tls)://[^@\s]+)$")
    """`local`, or the address of a Dask scheduler."""
    dask_workers: int | None = Field(None, ge=1)
    """Processes of the local Dask cluster; by default one a core, up to 16."""
    ray: str = Field("local", pattern=r"^(local|https?://[^@\s]+)$")
    """`local`, or the address of a Ray cluster's head, such as `http://head:8265`."""
    workers: int = Field(1, ge=1)
    """Training workers: one a GPU, or an equal share of the cores."""
    accelerator: str | None = Field(None, pattern=r"^[\w.-]+$")
    """A Ray accelerator type, such as V100. Without one the defaults are the CPU's, and the work
    runs on this machine's GPUs if it has any, or on the CPUs of a remote pool."""
    device: Literal["auto", "cpu"] = "auto"
    """`cpu` leaves every GPU alone, and changes no default."""
    network_gbps: float = Field(100, gt=0)
    """Each node's link, in gigabits a second. Only `danlu plan`'s estimate reads it."""

    @field_validator("accelerator")
    @classmethod
    def _require_a_type(cls, given: str | None) -> str | None:
        if given and given.lower() in ("auto", "cpu", "cuda", "gpu", "none"):
            raise ValueError(
                "name a type of card, such as V100, or leave it out to use this machine's GPUs; "
                "`device: cpu` asks for the CPU"
            )
        return given
