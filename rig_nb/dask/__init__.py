"""Extraction on a Dask frame: the same engine, run on each partition by whichever worker holds it."""
