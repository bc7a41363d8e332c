"""Serves `authroutectl explain --journal`: a payment id on stdin, an ExplainResponse on stdout."""

import sys
from pathlib import Path

from authroute.service.explain import explain
from authroute.storage.entries import find_files
from authroute.storage.frames import NewerFormatError

if __name__ == "__main__":
    if not (files := find_files(map(Path, sys.argv[1:]))):
        sys.exit("Error: there are no .journal files there")
    try:
        found = explain(sys.stdin.read(), files, lambda d: print(f"skipped: {d}", file=sys.stderr))
    except (NewerFormatError, OSError) as error:
        sys.exit(f"Error: {error}")
    sys.stdout.buffer.write(found.SerializeToString())
