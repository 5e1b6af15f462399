"""Neighbours, outliers and the map: their worth on real stars, and their speed and memory on large tables."""
