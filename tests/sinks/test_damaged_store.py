"""Stores that are really damaged or out of reach: each way of using one says the true cause."""

import errno
import os
import resource
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import pytest

from tests.apps import PAYMENTS
from tests.deployment import eventually, here
from vouchline import VouchlineError
from vouchline.schemas.records import KafkaRecord
from vouchline.schemas.values import dump
from vouchline.sinks.duckdb.database import opened, retry_for
from vouchline.sinks.duckdb.errors import StoreUnusable, StoreUnwritable, explained
from vouchline.sinks.duckdb.loader import Load

HEADERS = 3 * 4096  # the first block of a DuckDB file comes after them
MARKER = b"a value to find"


def flipped(content, at):
    return content[:at] + bytes(byte ^ 255 for byte in content[at : at + 8]) + content[at + 8 :]


def sqlite_file(_):
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute("create table store (app, format)")
        return db.serialize()


DAMAGE = {
    "header": (lambda content: flipped(content, 100), "is corrupt"),
    "catalog": (lambda content: flipped(content, HEADERS + 500), "is corrupt"),
    "rows": (lambda content: flipped(content, content.index(MARKER)), "is corrupt"),
    "cut in the header": (lambda content: content[:100], "is truncated"),
    "cut in the rows": (lambda content: content[: content.index(MARKER)], "is truncated"),
    "empty": (lambda _: b"", "is not a DuckDB database"),
    "text": (lambda _: b"id,amount\n" * 5000, "is not a DuckDB database"),
    "SQLite": (sqlite_file, "is not a DuckDB database"),
}


def load(path, erased=None):
    rows = Load(None, "")
    if erased:
        erasure = dump({"format": 1, "erasure": "e", "cases": [erased], "letters": []})
        rows.take("erasures", KafkaRecord("erasures", 0, 0, 0, b"e/0", erasure, {}))
    with opened(path, "shop", retry_for(0), write=True) as store:
        rows.commit(store, {("topic", "id", 0): 1})


def add_decisions(path):
    """They fill several blocks. The marker is in one that opening the file does not read."""
    with duckdb.connect() as db:
        db.execute(f"attach '{path}' as file (row_group_size 16384); use file; set force_compression = 'uncompressed'")
        id = f"if(range = 9000, '{MARKER.decode()}', md5(range::text))"
        db.execute(f"insert into decisions select 'c' || range, {id}, 0, now(), 'v', 'h' from range(16384)")


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    path = tmp_path_factory.mktemp("sound") / "shop.duckdb"
    load(path)
    add_decisions(path)
    return path.read_bytes()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "shop.duckdb"


@pytest.mark.parametrize("kind", DAMAGE)
def test_querying_exporting_and_erasing_name_the_damage_and_the_remedy(sound, path, kind):
    damage, cause = DAMAGE[kind]
    path.write_bytes(damage(sound))
    with pytest.raises(StoreUnusable) as erasing:
        load(path, erased="c1")
    assert not list(path.parent.glob("*.draft*"))
    path.write_bytes(damage(sound))
    path.with_name("shop.duckdb.wal").unlink(missing_ok=True)
    commands = [here("query", path, "select max(md5(id)) from decisions"), here("export", path, path.parent / "out")]
    assert [command.returncode for command in commands] == [2, 2]
    for message in (str(erasing.value), *(command.stderr for command in commands)):
        assert f"{path} {cause}" in message and "To rebuild it, delete it" in message
        assert "room" not in message and "is full" not in message


def test_damage_that_no_query_has_met_is_found_by_reading_the_whole_file(sound, path):
    path.write_bytes(flipped(sound, sound.index(MARKER)))
    with opened(path, "shop", retry_for(0)) as store:
        assert store.offsets() == {("topic", "id", 0): 1}
    with pytest.raises(StoreUnusable, match="is corrupt"), opened(path, "shop", retry_for(0)) as store:
        store.read_whole()


def test_a_users_query_cannot_make_a_sound_store_look_damaged(sound, path):
    path.write_bytes(sound)
    for sql in ("select error('Corrupt database file')", 'from "Could not read enough bytes"'):
        done = here("query", path, sql)
        assert done.returncode == 2 and "rebuild" not in done.stderr


def test_a_store_that_has_lost_a_table_is_not_tried_again(path):
    load(path)
    with duckdb.connect(path) as db:
        db.execute("drop table offsets")
    with pytest.raises(StoreUnusable, match="tables that were changed"):
        load(path)


def leave_a_log(path):
    code = "import duckdb, os, sys; db = duckdb.connect(sys.argv[1]); db.execute('delete from offsets'); os._exit(0)"
    subprocess.run([sys.executable, "-c", code, path], check=True)
    assert path.with_name("shop.duckdb.wal").exists()


def test_the_log_of_a_deleted_store_does_not_stop_a_new_one_and_that_of_a_replaced_one_is_named(sound, path):
    load(path)
    leave_a_log(path)
    path.unlink()
    load(path)
    leave_a_log(path)
    path.write_bytes(sound)
    with pytest.raises(StoreUnusable, match="write-ahead log"):
        load(path)


def test_an_erasure_through_a_symbolic_link_cleans_its_target(sound, path):
    target = path.with_name("elsewhere")
    target.write_bytes(sound)
    path.symlink_to(target)
    load(path, erased="c9000")
    assert path.is_symlink()
    with duckdb.connect(target, read_only=True) as db:
        assert db.sql("select id from decisions where case_id = 'c9000'").fetchall() == [(None,)]
    assert MARKER not in target.read_bytes()


@contextmanager
def not_as_root():
    """Permissions do not bind root."""
    user = os.geteuid()
    os.seteuid(user or 65_534)
    try:
        yield
    finally:
        os.seteuid(user)


@pytest.mark.parametrize(("file_mode", "folder_mode"), [(0o444, 0o777), (0o666, 0o555), (0o666, 0), (None, 0o555)])
def test_a_lack_of_permission_is_named(sound, file_mode, folder_mode):
    with TemporaryDirectory() as folder:
        path = Path(folder, "shop.duckdb")
        if file_mode:
            path.write_bytes(sound)
            path.chmod(file_mode)
        path.parent.chmod(folder_mode)
        with pytest.raises(StoreUnusable, match="permission is denied"), not_as_root():
            load(path)


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(StoreUnusable, match="its folder does not exist"):
        load(tmp_path / "none" / "shop.duckdb")


def test_trouble_with_temporary_files_is_not_blamed_on_the_store_and_may_pass(path, monkeypatch):
    folder = path.parent / "temporary"
    monkeypatch.setattr("tempfile.tempdir", str(folder))

    def load():
        with opened(path, "app", retry_for(0), write=True) as store:
            Load(None, "").commit(store, {("topic", "id", 0): 7})
            return store.offsets()

    with pytest.raises(StoreUnwritable, match="no temporary file can be made"):
        load()
    folder.mkdir()
    assert load() == {("topic", "id", 0): 7}


def test_a_read_only_file_system_and_a_full_disk_are_told_apart(path):
    """A test cannot mount, so the first error is DuckDB's for a file that it cannot open, with the system's text."""
    read_only = duckdb.IOException(f'IO Error: Cannot open file "{path}": {os.strerror(errno.EROFS)}')
    error = explained(read_only, path, writing=True)
    assert isinstance(error, StoreUnusable) and "on a read-only file system" in str(error)
    if not Path("/dev/full").exists():
        pytest.skip("there is no /dev/full")
    with pytest.raises(duckdb.Error) as full:
        duckdb.connect().execute("copy (from range(10)) to '/dev/full' (format csv, use_tmp_file false)")
    error = explained(full.value, path, writing=True)
    assert isinstance(error, StoreUnwritable) and "the disk is full" in str(error)


def test_an_export_that_cannot_be_written_does_not_blame_the_store(sound, path):
    path.write_bytes(sound)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(VouchlineError, match=r"cannot export to .*decisions.parquet.*File too large"):
        try:
            resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
            with opened(path, "shop", retry_for(0)) as store:
                list(store.export(path.parent / "out"))
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def test_a_corrupt_store_stops_only_the_sink_is_not_called_erased_and_is_rebuilt_once_deleted(deploy):
    app = deploy(PAYMENTS).create_topics(1)
    path = app.directory / f"{app.name}.duckdb"
    with opened(path, app.name, retry_for(0), write=True):
        pass
    path.write_bytes(flipped(path.read_bytes(), 100))
    run = app.run(skip=["windows"]).await_log("sink-0: the store .* is corrupt")
    app.produce({"id": "erased", "amount": 1}, {"id": "kept", "amount": 2})
    app.read(count=2)

    done = app.command("erase", "--case", "erased", "--wait", "0", "--state-dir", app.directory / "state", "--json")
    (record,) = done.json()
    assert done.returncode == 1 and len(record["cases"]) == 1
    assert str(path) in record["left"] and str(path) not in record["removed"]
    assert [task for task in record["to_do"] if f"{path} is corrupt" in task]
    assert app.topic("trace") in record["removed"]

    archive = app.directory / "archive"
    archive.mkdir()
    (archive / f"{app.name}-20260101T000000-00.parquet").write_bytes(b"PAR1 and no more")
    state = app.directory / "state"
    (record,) = app.command(
        "erase", "--finish", "--archive", archive, "--wait", "0", "--state-dir", state, "--json"
    ).json()
    assert {str(archive), str(path)} <= record["left"].keys() - record["removed"].keys()

    path.unlink()
    run.await_log("sink-0: ready")

    def ids():
        with opened(path, app.name, retry_for(30)) as store:
            return store.all("select id from decisions order by id")

    eventually(lambda: ids() == [("kept",), (None,)])
    log = run.log.read_text()
    assert log.count("is corrupt") == 1 and "starting it again" not in log
