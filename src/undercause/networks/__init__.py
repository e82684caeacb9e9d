"""Invertible layers, small networks and reductions. Arrays are features × rows."""
