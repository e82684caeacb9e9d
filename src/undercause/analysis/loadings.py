"""What each latent means in the user's channels."""

import numpy as np

from undercause.data.channels import Channels
from undercause.networks.flow import Flow
from undercause.networks.reduction import AnyReduction


def loadings(channels: Channels, reduction: AnyReduction, flow: Flow, z: np.ndarray) -> np.ndarray:
    """Channels × latents: a channel's mean move, in its standard deviations, per unit of a latent.

    `z` is latents × rows. Each move is taken across one unit around each row.
    """

    def decode(z: np.ndarray) -> np.ndarray:
        return reduction.join(flow.inverse(z)).mean(axis=1)

    moves = np.stack([decode(z + h[:, None]) - decode(z - h[:, None]) for h in np.eye(len(z)) / 2])
    return np.sign(channels.scale)[:, None] * moves.T[np.maximum(channels.source, 0)]
