"""What the user sees: steps on standard error as they happen, and tables on standard output."""
import sys
import time
from collections.abc import Sequence

_START = time.monotonic()


def heading(text: str) -> None:
    print(f"\n== {text}", flush=True)


def note(text: str) -> None:
    print(text, flush=True)


def step(text: str) -> None:
    minutes, seconds = divmod(int(time.monotonic() - _START), 60)
    print(f"[{minutes:2}:{seconds:02}] {text}", file=sys.stderr, flush=True)


def table(titles: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    def spell(value: object) -> str:
        return "-" if value is None else f"{value:.2f}" if isinstance(value, float) else str(value)

    lines = [titles, *([spell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines)]
    note("\n" + "\n".join("  ".join(map(str.rjust, line, widths)) for line in lines))
