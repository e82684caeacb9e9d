"""The tables of the TDRL and SuaVE papers. Run `python -m benchmarks.papers --help`."""
