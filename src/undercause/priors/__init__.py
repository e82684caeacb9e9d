"""Densities of the latents, given their past and their domain."""
