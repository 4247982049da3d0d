"""The passphrase that `feditd backup` and `feditd restore` encrypt the site's key with."""

import os
import sys

import typer

from feditd.errors import InputError

_VARIABLE = "FEDITD_BACKUP_PASSPHRASE"


def read_passphrase(*, new: bool) -> str:
    if _VARIABLE in os.environ:
        return os.environ[_VARIABLE].strip()
    if not sys.stdin.isatty():
        raise InputError(f"set {_VARIABLE}, which seals the site's key in the backup")
    return str(typer.prompt("Passphrase", hide_input=True, confirmation_prompt=new)).strip()
