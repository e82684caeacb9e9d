"""The invertible encoder from a whitened code to the latents, and its families."""

import equinox as eqx
import numpy as np

from undercause.networks.arrays import Array, namespace
from undercause.networks.layers import (
    CouplingStack,
    HingeStack,
    Linear,
    coupling_stack,
    hinge_stack,
    orthogonal,
)


class Flow(eqx.Module):
    """`z = W body(x) + offset`. The offset only centres a finished model's latents."""

    body: HingeStack | CouplingStack | None
    last: Linear
    offset: Array | None = None

    def bend(self, x: Array) -> tuple[Array, Array]:
        """Everything before the last matrix."""
        return (x, namespace(x).zeros_like(x[0])) if self.body is None else self.body.forward(x)

    def forward(self, x: Array) -> tuple[Array, Array]:
        y, bent = self.bend(x)
        z, turned = self.last.forward(y)
        return z if self.offset is None else z + self.offset, bent + turned

    def inverse(self, z: Array) -> Array:
        y = self.last.inverse(z if self.offset is None else z - self.offset)
        return y if self.body is None else self.body.inverse(y)

    def then(self, matrix: np.ndarray, shift: Array = 0.0) -> "Flow":
        """The flow that gives `matrix @ z + shift`."""
        offset = np.zeros((len(matrix), 1)) if self.offset is None else self.offset
        return Flow(self.body, Linear(matrix @ self.last.weight), matrix @ offset + shift)

    def standardised(self, x: np.ndarray) -> "Flow":
        """The flow whose latents have mean 0 and variance 1 on these codes."""
        z = self.forward(x)[0]
        scale = z.std(axis=1, keepdims=True)
        return self.then(np.eye(len(z)) / scale, -z.mean(axis=1, keepdims=True) / scale)


def new_flow(family: str, n: int, rng: np.random.Generator) -> Flow:
    """A flow of the family "hinge", "coupling", "linear" or "none" that starts as a rotation."""
    if family == "none":
        return Flow(None, Linear(np.eye(n), frozen=True))
    body: HingeStack | CouplingStack | None = None
    if family != "linear":
        body = hinge_stack(n, rng) if family == "hinge" else coupling_stack(n, rng)
    return Flow(body, Linear(orthogonal(n, rng)))
