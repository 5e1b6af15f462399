"""Periods and classes of real variable stars, beside the hand-made way."""
