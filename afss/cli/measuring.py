"""What the measuring commands share."""

from collections.abc import Sequence

from afss.engine.errors import UsageError


def checked_presets(text: str) -> list[str]:
    from afss.config.loading import load_config
    from afss.config.validation import as_list

    names = [str(load_config(preset=name).preset) for name in as_list(text)]
    if not names:
        raise UsageError("--presets names no preset")
    return list(dict.fromkeys(names))


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """The first row holds the headings."""
    from rich.console import Console
    from rich.table import Column, Table

    first, *headings = rows[0]
    columns = (Column(text, justify="right") for text in headings)
    table = Table(Column(first, no_wrap=True), *columns, box=None, pad_edge=False)
    for row in rows[1:]:
        table.add_row(*row)
    Console(highlight=False).print(table)
