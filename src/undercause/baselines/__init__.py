"""The methods that the two papers compare themselves with. They find latents, and nothing else."""

from undercause.baselines.contrastive import GCL, PCL, TCL
from undercause.baselines.variational import IVAE, LEAP, VAE, BetaVAE, CausalVAE, SlowVAE

__all__ = ["GCL", "IVAE", "LEAP", "PCL", "TCL", "VAE", "BetaVAE", "CausalVAE", "SlowVAE"]
