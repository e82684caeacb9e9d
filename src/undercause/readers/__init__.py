"""Files to `Data`. No JAX.

`paths` finds the files, and a reader per format (see `formats`) turns each into a `Table`. The
steps after that are the same for every format: `columns` gives each column its role, `ordering`
puts the rows in time order, `merge` joins the files, and `resample` thins the rows. Frames come in
through `video`.
"""

from undercause.readers.reading import read

__all__ = ["read"]
