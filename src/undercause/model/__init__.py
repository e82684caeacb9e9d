"""A mixing and a prior, as one value that encodes and scores."""
