"""Parquet tables."""

from pathlib import Path

import pandas as pd

from undercause.data.limits import check_limit
from undercause.readers.libraries import parsing, require
from undercause.readers.options import Options
from undercause.readers.table import Table, default_names, distinct


def read_parquet(path: Path, options: Options) -> Table:
    parquet = require("pyarrow.parquet", "parquet", path)
    with parsing(path, "a Parquet file"), path.open("rb") as file:
        source = parquet.ParquetFile(file)
        about = source.metadata
        stored = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
        check_limit("unpacked bytes", max(stored, 8 * about.num_rows * about.num_columns), path)
        frame = source.read().to_pandas()
    names = [str(name) for name in frame.columns]
    named = names != [str(i) for i in range(len(names))]
    names = names if named else default_names(len(names))
    if not isinstance(frame.index, pd.RangeIndex) or frame.index.name is not None:
        levels = [str(name or f"unnamed{i}") for i, name in enumerate(frame.index.names)]
        frame, names = frame.reset_index(allow_duplicates=True), levels + names
    return Table(path, frame.set_axis(distinct(names), axis=1).reset_index(drop=True), named)
