"""Forecasts that blend the causal model with linear predictors, as held-out rows advise."""
