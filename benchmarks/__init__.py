"""The problems that the project is measured on. Run `python -m benchmarks --help`."""
