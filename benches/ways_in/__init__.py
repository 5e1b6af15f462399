"""The readers, Python calls and commands that no other benchmark times, each beside its fastest peer."""
