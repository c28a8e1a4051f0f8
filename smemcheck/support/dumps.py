"""`--dump` prints a stage of the analysis. Workers inherit the choice through the environment."""

import os
import sys
from typing import Literal

DUMP_VARIABLE = "SMEMCHECK_DUMP"
Stage = Literal["ir", "events"]


def is_wanted(stage: Stage) -> bool:
    return os.environ.get(DUMP_VARIABLE) == stage


def show(text: str) -> None:
    print(text, file=sys.stderr)
