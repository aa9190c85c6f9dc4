"""Turns the program's --help into Markdown."""
import re
import subprocess
from typing import NamedTuple

# CLI11 indents a term by two spaces. Its meaning starts in this column, or on the next line after a longer term.
MEANING_COLUMN = 30


class Entry(NamedTuple):
    term: str
    meaning: str


def ask(program: str, *command: str) -> str:
    return subprocess.run([program, *command, "--help"], check=True, stdout=subprocess.PIPE, text=True).stdout


def entries(text: str, heading: str) -> list[Entry]:
    found = re.search(rf"^{heading}:\n((?:  .*\n)+)", text, re.MULTILINE)
    listed: list[Entry] = []
    for line in found[1].splitlines() if found else []:
        if line[2] == " ":
            listed[-1] = Entry(listed[-1].term, f"{listed[-1].meaning} {line.strip()}".strip())
        elif line[MEANING_COLUMN - 1:MEANING_COLUMN] == " " and not goes_on(text, line):
            listed.append(Entry(line[:MEANING_COLUMN].strip(), line[MEANING_COLUMN:].strip()))
        else:
            listed.append(Entry(line.strip(), ""))
    return listed


def goes_on(text: str, line: str) -> bool:
    return f"{line}\n{' ' * MEANING_COLUMN}" in text


def describe(entry: Entry) -> str:
    """A row of a table. The term is like `-C,--count UINT:INT in [0 - 9]=5 REQUIRED Excludes: --all`."""
    names, _, rest = entry.term.partition(" ")
    term = ", ".join(f"`{name}`" for name in names.split(","))
    value = re.match(r"(?!REQUIRED)[A-Z][A-Z_]*\b", rest)
    if value and names.startswith("-"):
        term += " " + {"UINT": "N", "INT": "N", "FLOAT": "N", "TEXT": "WORD"}.get(value[0], value[0])
    notes = [entry.meaning.rstrip(".")]
    if choices := re.search(r"\{(.*)\}", rest):
        notes.append("One of " + ", ".join(f"`{word}`" for word in choices[1].split(",")))
    if bounds := re.search(r"\[(\S+) - (\S+)\]", rest):
        notes.append(f"From {bounds[1]} to {bounds[2]}")
    if default := re.search(r"=(\S+)", rest):
        notes.append(f"The default is `{default[1]}`")
    if "REQUIRED" in rest and names.startswith("-"):
        notes.append("Required")
    for label, words in ("Needs", "Only with"), ("Excludes", "Not with"):
        if others := re.search(rf"{label}:((?: -\S+)+)", rest):
            notes.append(f"{words} " + ", ".join(f"`{name}`" for name in others[1].split()))
    return f"| {term} | {'. '.join(notes)}. |"


def commands(program: str) -> str:
    """A subsection for each."""
    lines = []
    for command in entries(ask(program), "Subcommands"):
        text = ask(program, command.term)
        usage = text.partition("Usage: ")[2].splitlines()[0]
        arguments = entries(text, "Positionals") + entries(text, "Options")
        lines += [f"### {usage}", "", command.meaning + ".", "", "| Argument | Meaning |", "|---|---|",
                  *(describe(entry) for entry in arguments if entry.term != "-h,--help"), ""]
    return "\n".join(lines)
