"""Periods and classes of real variable stars and transients, beside the hand-made way."""
