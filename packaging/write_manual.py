"""Writes a manual page from its Markdown frame, whose title is like `# isthmus(8): what it is`."""
import argparse
import os
import re
import time
from pathlib import Path

import help_text
import roff


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--version", required=True)
    parser.add_argument("--program", type=Path, help="its --help takes the place of @COMMANDS@")
    parser.add_argument("--reference", type=Path, help="this page, less its title, takes the place of @REFERENCE@")
    parser.add_argument("frame", type=Path)
    parser.add_argument("output", type=Path)
    options = parser.parse_args()

    title, _, body = options.frame.read_text("utf-8").partition("\n")
    if options.program:
        body = body.replace("@COMMANDS@", help_text.commands(str(options.program.resolve())))
    if options.reference:
        body = body.replace("@REFERENCE@", options.reference.read_text("utf-8").partition("\n")[2])
    name, section, summary = re.findall(r"# (\S+)\((\d)\): (.*)", title)[0]
    date = time.strftime("%Y-%m-%d", time.gmtime(int(os.environ.get("SOURCE_DATE_EPOCH", time.time()))))
    options.output.write_text(f'.TH {name.upper()} {section} {date} "Isthmus {options.version}"\n'
                              f".nr HY 0\n.nh\n.ad l\n.SH NAME\n{name} \\- {summary}\n{roff.convert(body)}")


if __name__ == "__main__":
    main()
