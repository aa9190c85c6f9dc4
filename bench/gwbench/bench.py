"""What every part is given."""
from dataclasses import dataclass
from typing import Any

from gwbench.cpus import Cpus
from gwbench.options import Options
from gwbench.session import Session

Record = dict[str, Any]  # a part of results.json


@dataclass(frozen=True)
class Bench:
    options: Options
    cpus: Cpus
    session: Session
