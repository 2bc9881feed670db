"""Isolation forests: the growers' random cuts, on small samples, with path lengths as leaves."""
