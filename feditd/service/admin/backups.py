"""A site in one file: its database, embedded its hot state too, and its key sealed under a passphrase."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing, contextmanager
from importlib.metadata import version
from pathlib import Path

import msgspec
import sqlalchemy as sa
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt
from psycopg.conninfo import make_conninfo

from feditd.config import Site
from feditd.errors import FeditdError, InputError
from feditd.service.admin.erasures import erase_again
from feditd.service.admin.rejects import forget_erased_rejects
from feditd.service.runtime import DATABASE_FILE, STATE_FILE, Runtime, Stores
from feditd.storage import audit
from feditd.storage.database import Database
from feditd.storage.encryption import BrokenSealError, Seal
from feditd.storage.keys import Keys, find_secret, has_key
from feditd.stream.state.redis import RedisState

FORMAT_VERSION = 1
_MANIFEST, _DUMP = "manifest.json", "database.dump"


class Manifest(msgspec.Struct):
    format_version: int
    feditd: str
    cluster: bool
    salt: bytes
    secrets: bytes  # the key and the token by name, sealed


def back_up(stores: Stores, target: Path, passphrase: str) -> None:
    """Write the site as it was at one moment. The service may be running; nothing in it is changed or migrated."""
    secrets = {name: found for name in ("key", "token") if (found := _secret(name, stores.data))}
    if "key" not in secrets:
        raise InputError("the backup needs the site's key: this file, or FEDITD_KEY", stores.data / "key")
    with closing(Database(stores.database_url)) as database:
        if not _tables(database) or not has_key(database):
            raise InputError("the database holds no service's data")
        Keys(database, secrets["key"])  # a backup with the wrong key would be found out too late
    if target.exists():
        raise InputError("exists already", target)
    if not target.parent.is_dir():
        raise InputError("is no folder", target.parent)
    salt = os.urandom(16)
    sealed = _seal(passphrase, salt).seal(msgspec.json.encode(secrets))
    manifest = Manifest(FORMAT_VERSION, version("feditd"), bool(stores.database), salt, sealed)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".backup-") as scratch:
        folder = Path(scratch)
        if stores.database:
            _run_postgres("pg_dump", stores.database, "--format=custom", f"--file={folder / _DUMP}")
        else:
            _copy_embedded(stores.data, folder)
        (folder / _MANIFEST).write_bytes(msgspec.json.encode(manifest))
        parts, draft = sorted(folder.iterdir()), folder / "draft"
        draft.touch(mode=0o600)
        with draft.open("wb") as file:
            with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
                for part in parts:
                    archive.write(part, part.name)
            os.fsync(file.fileno())
        draft.rename(target)


def restore(source: Path, site: Site, stores: Stores, passphrase: str, erased: Collection[int]) -> int:
    """Fill an empty folder, and for a cluster an empty database. Return how many of `erased` the backup still had."""
    if taken := [name for name in (DATABASE_FILE, STATE_FILE, "key", "token") if (stores.data / name).exists()]:
        raise InputError(f"holds {taken[0]} already; move the folder aside, or restore into another", stores.data)
    with _unpacked(source, stores.data) as (manifest, folder):
        try:
            secrets = msgspec.json.decode(_seal(passphrase, manifest.salt).open(manifest.secrets), type=dict[str, str])
        except BrokenSealError:
            raise InputError("the passphrase is not the one that it was made with", source) from None
        if os.environ.get("FEDITD_KEY", secrets["key"]).strip() != secrets["key"]:
            raise InputError("was made with another key than FEDITD_KEY; unset that to restore the backup's", source)
        if (bool(stores.database), bool(stores.redis)) != (manifest.cluster,) * 2:
            needs = "a cluster: pass" if manifest.cluster else "an embedded service: leave out"
            raise InputError(f"is of {needs} --database and --redis", source)
        for name in secrets.keys() & {"key", "token"}:
            (folder / name).write_text(secrets[name] + "\n")
        if stores.database:
            _load_dump(folder / _DUMP, stores)
        with closing(Runtime(site, Stores(folder, None, stores.redis, stores.database, create=False))) as runtime:
            if isinstance(runtime.state, RedisState):
                runtime.state.clear(len(runtime.shards))  # it is of a later time than the database now
            with runtime.database.write() as connection:
                audit.record(connection, runtime.clock(), "cli", "site.restored", backup_of=manifest.feditd)
                count = erase_again(runtime, connection, erased)
            forget_erased_rejects(runtime)
            if count and not manifest.cluster:
                runtime.sequencer(0).erase_and_merge()
        # The database comes last: a folder without it holds no site.
        for name in ("key", "token", STATE_FILE, DATABASE_FILE):
            if (folder / name).exists():
                (folder / name).chmod(0o600)
                (folder / name).rename(stores.data / name)
    return count


@contextmanager
def _unpacked(source: Path, data: Path) -> Iterator[tuple[Manifest, Path]]:
    with ExitStack() as stack:
        try:
            archive = stack.enter_context(zipfile.ZipFile(source))
            fields = msgspec.json.decode(archive.read(_MANIFEST), type=dict[str, object])
            if fields["format_version"] != FORMAT_VERSION:
                raise InputError(f"has format {fields['format_version']}; upgrade this feditd", source)
            manifest = msgspec.convert(fields, Manifest)
            data.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=data, prefix=".restore-")))
            archive.extractall(folder, [_DUMP] if manifest.cluster else [DATABASE_FILE, STATE_FILE])
        except (zipfile.BadZipFile, zlib.error, KeyError, EOFError, msgspec.MsgspecError):
            raise InputError("is no backup of feditd, or is damaged", source) from None
        yield manifest, folder


def _copy_embedded(data: Path, folder: Path) -> None:
    """While both snapshots begin, the state's writer is held up, so the two files are as a crash would leave them."""
    with ExitStack() as stack:
        gate, state, database = (
            stack.enter_context(closing(sqlite3.connect(data / name, timeout=60, isolation_level=None)))
            for name in (STATE_FILE, STATE_FILE, DATABASE_FILE)
        )
        try:
            gate.execute("BEGIN IMMEDIATE")
            for connection in (state, database):
                connection.execute("BEGIN")
                connection.execute("SELECT count(*) FROM sqlite_master").fetchall()
            gate.execute("ROLLBACK")
            for name, connection in ((STATE_FILE, state), (DATABASE_FILE, database)):
                with closing(sqlite3.connect(folder / name)) as copy:
                    connection.backup(copy)
        except sqlite3.Error as error:
            raise FeditdError(f"{data} could not be copied: {error}") from None


def _load_dump(dump: Path, stores: Stores) -> None:
    with closing(Database(str(stores.database))) as database, closing(RedisState(str(stores.redis), "")) as state:
        if _tables(database):
            raise InputError("the database holds tables already; restore into an empty one")
        state.count(0, "progress")  # a Redis that is down must show before the database is filled
    _run_postgres(
        "pg_restore", str(stores.database), "--single-transaction", "--no-owner", "--no-privileges", str(dump)
    )


def _run_postgres(name: str, database: str, *arguments: str) -> None:
    if not (program := shutil.which(name)):
        raise InputError(f"{name} is not installed; install PostgreSQL's client, no older than the server")
    # Anyone on the machine can read a command line.
    url = sa.make_url(database)
    password = url.password or url.query.get("password")
    place = {**url.translate_connect_args(username="user", database="dbname"), **url.query, "password": None}
    command = [program, "--no-password", f"--dbname={make_conninfo(**place)}", *arguments]
    environment = os.environ | ({"PGPASSWORD": str(password)} if password else {})
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)  # noqa: S603
    if result.returncode:
        raise FeditdError(f"{name} failed: {' '.join(result.stderr.split())[:300]}")


def _tables(database: Database) -> list[str]:
    with database.read() as connection:
        return sa.inspect(connection).get_table_names()


def _secret(name: str, data: Path) -> str | None:
    return find_secret(f"FEDITD_{name.upper()}", data / name)


def _seal(passphrase: str, salt: bytes) -> Seal:
    return Seal(Scrypt(salt, 32, 1 << 17, 8, 1).derive(passphrase.encode()))
