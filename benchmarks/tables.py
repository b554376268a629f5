"""Markdown tables, so that what a benchmark prints can go into docs/performance.md as it is."""


def row(*cells):
    return "| " + " | ".join(map(str, cells)) + " |"


def head(*titles, labels=1):
    """The first `labels` columns hold words, and the rest numbers."""
    return row(*titles) + "\n|" + "---|" * labels + "--:|" * (len(titles) - labels)


def short(count):
    for suffix, unit in (("M", 10**6), ("K", 10**3)):
        if count >= unit:
            return f"{count / unit:.3g}{suffix}"
    return str(count)
