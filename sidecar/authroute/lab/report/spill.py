"""Regroups tables that do not fit in memory, through a temporary file.

This is the partitioning step of a Grace hash join. Rows are dealt into buckets by the top bits of a
64-bit key, and come back a few buckets at a time. A bucket that is still too large is dealt again
by the next bits. Tables that fit in memory never touch the disk.
"""

import tempfile
from collections import defaultdict
from collections.abc import Iterator
from typing import IO

import numpy as np
import polars as pl

_BITS = 8
_MAX_HELD_BYTES = 64 << 20
# A block's categories would take longer to write than its rows. They stay in memory instead.
_AS_CODES = pl.selectors.categorical().to_physical()


class Spill:
    """Holds some tables, each of which grows with every call of `add`.

    `key` gives a UInt64. A part has at most `max_rows` rows in all, unless they share one key.
    """

    def __init__(self, key: pl.Expr, max_rows: int, used_bits: int = 0) -> None:
        self._like: list[pl.DataFrame] = []  # an empty one of each
        self._key = key
        self._max_rows = max_rows
        self._shift = 64 - used_bits - _BITS
        self._held: list[list[pl.DataFrame]] = []
        self._held_bytes = 0.0
        self._file: IO[bytes] | None = None
        self._blocks: defaultdict[tuple[int, int], list[tuple[int, int]]] = defaultdict(list)
        self._bucket_rows = np.zeros(1 << _BITS, int)
        self.rows = 0

    def add(self, *tables: pl.DataFrame) -> None:
        if not self._like:
            self._like = [table.clear() for table in tables]
            self._held = [[] for _ in tables]
        for held, table in zip(self._held, tables, strict=True):
            held.append(table)
            self.rows += table.height
            self._held_bytes += table.estimated_size()
        if self._held_bytes > _MAX_HELD_BYTES:
            self._flush()

    def parts(self) -> Iterator[list[pl.DataFrame]]:
        """Yields the tables a range of keys at a time, lowest first. It can be called only once."""
        if not self.rows:
            return
        if not self._file and self.rows <= self._max_rows:
            yield [self._take(number) for number in range(len(self._like))]
            return
        with self._flush():
            buckets: list[int] = []
            for bucket in np.flatnonzero(self._bucket_rows).tolist():
                if buckets and self._bucket_rows[[*buckets, bucket]].sum() > self._max_rows:
                    yield self._read(buckets)
                    buckets = []
                if self._bucket_rows[bucket] > self._max_rows and self._shift:
                    yield from self._dealt_again(bucket).parts()
                else:
                    buckets.append(bucket)
            if buckets:
                yield self._read(buckets)

    def _take(self, number: int) -> pl.DataFrame:
        table = pl.concat([self._like[number], *self._held[number]], rechunk=True)
        self._held[number].clear()
        return table

    def _flush(self) -> IO[bytes]:
        self._file = file = self._file or tempfile.TemporaryFile(prefix="authroute-")  # noqa: SIM115
        bucket_of = (self._key // (1 << self._shift) % (1 << _BITS)).cast(pl.UInt8)
        for number in range(len(self._like)):
            table = self._take(number)
            buckets = table.select(bucket_of).to_series().to_numpy()
            sizes = np.bincount(buckets, minlength=1 << _BITS)
            self._bucket_rows += sizes
            table = table.with_columns(_AS_CODES)[np.argsort(buckets, kind="stable")]
            for bucket, end in enumerate(sizes.cumsum()):
                if sizes[bucket]:
                    block = table[end - sizes[bucket] : end].write_ipc_stream(None).getvalue()
                    self._blocks[number, bucket].append((file.tell(), file.write(block)))
        self._held_bytes = 0
        return file

    def _blocks_of(self, number: int, bucket: int) -> Iterator[pl.DataFrame]:
        for start, size in self._blocks[number, bucket]:
            assert self._file
            self._file.seek(start)
            yield pl.read_ipc_stream(self._file.read(size))

    def _with_categories(self, number: int, table: pl.DataFrame) -> pl.DataFrame:
        schema = self._like[number].schema
        categorical = (name for name, dtype in schema.items() if dtype == pl.Categorical)
        return table.with_columns(pl.col(name).cat.to(schema[name]) for name in categorical)

    def _read(self, buckets: list[int]) -> list[pl.DataFrame]:
        tables = []
        for number, like in enumerate(self._like):
            blocks = [block for bucket in buckets for block in self._blocks_of(number, bucket)]
            table = pl.concat(blocks or [like.with_columns(_AS_CODES)], rechunk=True)
            tables.append(self._with_categories(number, table))
        return tables

    def _dealt_again(self, bucket: int) -> "Spill":
        inner = Spill(self._key, self._max_rows, 64 - self._shift)
        for number in range(len(self._like)):
            for block in self._blocks_of(number, bucket):
                table = self._with_categories(number, block)
                inner.add(*self._like[:number], table, *self._like[number + 1 :])
        return inner
