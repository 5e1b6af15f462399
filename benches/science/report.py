"""Printing figures, and remembering which targets were missed."""

missed: list[str] = []


def report(what: str, figure: str, is_met: bool | None = None) -> None:
    print(f"  {what:58}{figure:36}{'' if is_met is None else 'met' if is_met else 'MISSED'}".rstrip(), flush=True)
    if is_met is not None and not is_met:
        missed.append(what)
