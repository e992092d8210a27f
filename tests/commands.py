"""Run the installed commands as a user would."""

import os
import subprocess
import sys
from pathlib import Path


def command_line(program, *arguments):
    return [str(Path(sys.executable).with_name(program)), *map(str, arguments)]


def run(program, *arguments, expect=0, env=None):
    done = subprocess.run(
        command_line(program, *arguments),
        capture_output=True,
        text=True,
        env={**os.environ, **(env or {})},
        timeout=900,
    )
    assert done.returncode == expect, f"exit {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done
