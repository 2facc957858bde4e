"""Samples on a Dask cluster, and their kernel matrix. Only `svmkit.dask` leads here."""
