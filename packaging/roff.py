"""Turns the Markdown that the docs use into man(7). A table becomes a list: its cells are too long for a terminal."""
import re
from collections.abc import Iterator


def escape(text: str) -> str:
    special = {"\\": r"\e", "-": r"\-", "'": r"\(aq", '"': r"\(dq", "`": r"\(ga", "~": r"\(ti", "^": r"\(ha"}
    return r"\&" + "".join(special.get(letter, letter if letter.isascii() else rf"\[u{ord(letter):04X}]")
                           for letter in text)


def inline(text: str) -> str:
    """Code and strong text are bold. A link is its text."""
    text = re.sub(r"\[([^][]+)\]\([^)]+\)", r"\1", text)
    pieces = re.split(r"`([^`]+)`|\*\*([^*]+)\*\*", text)
    return "".join(escape(piece) if index % 3 == 0 else rf"\fB{escape(piece)}\fR"
                   for index, piece in enumerate(pieces) if piece)


def sentence(heading: str, cell: str) -> str:
    """It gets no full stop after code, which may be copied."""
    if cell == "required":
        return "Required."
    text = cell if heading == "Meaning" else f"{heading}: {cell}"
    return text if text.endswith(("`", ".")) else text + "."


def table(lines: list[str]) -> Iterator[str]:
    """The first cell is the term. A cell under `Meaning` stands alone, and others follow their heading."""
    headings, _, *rows = ([cell.strip() for cell in line.strip("|").split(" | ")] for line in lines)
    for term, *cells in rows:
        named = sorted(zip(headings[1:], cells), key=lambda pair: pair[0] != "Meaning")
        yield from [".TP", inline(f"{headings[0]} {term}" if term[0].isdigit() and len(cells) > 1 else term)]
        yield "\n.br\n".join(inline(sentence(heading, cell)) for heading, cell in named if cell)


def block(text: str) -> Iterator[str]:
    lines = text.splitlines()
    if text.startswith("```"):
        yield from [".PP", ".RS 4", ".EX", *map(escape, lines[1:-1]), ".EE", ".RE"]
    elif text.startswith("## "):
        yield ".SH " + inline(text[3:].replace("`", "").upper()).removeprefix(r"\&")
    elif text.startswith("###"):
        yield ".SS " + inline(text.lstrip("# ").replace("`", ""))
    elif text.startswith("|"):
        yield from table(lines)
    elif text.startswith("- "):
        for item in re.split(r"^- ", text, flags=re.MULTILINE)[1:]:
            yield from [r".IP \(bu 2", inline(" ".join(item.split()))]
    else:
        yield from [".PP", inline(" ".join(lines))]


def convert(markdown: str) -> str:
    blocks = re.findall(r"^```.*?^```|^\S.*?(?=\n\n|\n?\Z)", markdown, re.MULTILINE | re.DOTALL)
    text = "".join(f"{line}\n" for text in blocks for line in block(text))
    return re.sub(r"^(\.S[HS] .*\n)\.PP\n", r"\1", text, flags=re.MULTILINE)
