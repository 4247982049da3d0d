"""Damaged files that people keep by hand, and damaged models: each is read, or refused in one line that names it."""

import itertools
import json
import re
import tomllib
from pathlib import Path

import pytest

from feditd.alerts.findings.rules import Rules
from feditd.config import Site, load_site
from feditd.detector.model.model import Model
from feditd.detector.training.label_files import read_labels, read_users
from feditd.errors import InputError
from feditd.stream.days.classifier import Classifier
from feditd.stream.identity.directory import load_directory
from feditd.stream.identity.resolver import Identities
from feditd.stream.parsing.parser import Parser
from tests.fuzz.damage import damaged_bytes, damaged_tree, fuzz
from tests.logs import jsonl, night_leak

LABELS = b'user,day,label,scenario\nana,2026-03-02,malicious,1\n"bo",13/03/2026,0,\ncy,2 March 2026,unsure,\n'
ANSWERS = b'logon,{A1},03/13/2010 01:34:00,ANA,PC-1,Logon\nemail,{A2},03/14/2010 09:00:00,BO,PC-2,"a,b"\n'
DIRECTORY = (
    b"User ID;Email;Aliases;Name;Department;Time zone;Last day\n"
    b'ana;ana@corp.example;"CORP\\asilva|smtp:a@corp.example";Ana Silva;Sales;Europe/Berlin;2026-03-31\n'
    b"bo;;;Bo;;;never\n"
)
SITES = [
    text
    for page in sorted((Path(__file__).parents[2] / "docs").glob("*.md"))
    for text in re.findall(r"```toml\n(.*?)```", page.read_text(), re.S)
    if tomllib.loads(text).keys() <= Site.model_fields.keys()
]


def read_or_refuse(read, path):
    try:
        return read(path)
    except InputError as error:
        said = str(error)
    assert str(path) in said
    assert "\n" not in said
    return None


@pytest.mark.parametrize(
    ("name", "sound", "read"),
    [
        ("labels.csv", LABELS, lambda path: read_labels(path, Site())),
        ("r4.2-1-ANA.csv", ANSWERS, lambda path: read_labels(path.parent, Site())),
        ("users.txt", b"ana\nCORP\\bo\ncy@corp.example\n", lambda path: read_users(path, Site())),
        ("people.csv", DIRECTORY, lambda path: Identities(Site(directory=path), b"key").listed()),
        ("2026-03.csv", DIRECTORY, lambda path: load_directory(Site(directory=path.parent))),
    ],
    ids=["labels", "answers", "users", "directory", "monthly directory"],
)
def test_a_damaged_table(tmp_path, name, sound, read):
    numbers = itertools.count()

    def check(content):
        (folder := tmp_path / str(next(numbers))).mkdir()  # a directory is cached by its path and time
        (folder / name).write_bytes(content)
        return read_or_refuse(lambda _: read(folder / name), folder)

    assert check(sound)
    fuzz(20, lambda rng: damaged_bytes(rng, sound), check)


@pytest.mark.parametrize("month", ["0000-01", "0001-01", "9999-12", "٢٠٢٦-03"])
def test_a_monthly_directory_named_for_no_real_month_is_refused(tmp_path, month):
    (tmp_path / f"{month}.csv").write_bytes(DIRECTORY)

    with pytest.raises(InputError, match="holds no monthly files"):
        load_directory(Site(directory=tmp_path))


def as_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{as_toml(key)} = {as_toml(inner)}" for key, inner in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(as_toml, value))}]"
    return "nan" if value is None else json.dumps(value, ensure_ascii=False, default=str)


def test_a_damaged_site_file_is_refused_or_can_be_worked_with(tmp_path):
    def make(rng):
        if rng.random() < 0.3:
            return damaged_bytes(rng, rng.choice(SITES).encode())
        tree = damaged_tree(rng, tomllib.loads(rng.choice([*SITES, 'encoding = "cp1252"\ndirectory = "people.csv"'])))
        return "\n".join(f"{as_toml(key)} = {as_toml(value)}" for key, value in tree.items()).encode()

    def check(content):
        (tmp_path / "site.toml").write_bytes(content)
        if site := read_or_refuse(load_site, tmp_path / "site.toml"):
            try:
                Rules(site.rules)
                events = Parser(site).read_body(jsonl(night_leak("ana"))).events
                Classifier(site, Identities(site)).classify(events, live=True)
            except InputError as error:
                assert "\n" not in str(error)  # noqa: PT017

    assert len(SITES) > 10
    fuzz(40, make, check)


@pytest.mark.parametrize(
    "text",
    [
        'directory = "~nobody-here/people.csv"',
        'directory = "a\\u0000"',
        f'directory = "{"a" * 300}"',
        'people."a\\nb".timezone = 1',
        f"timezone = {'9' * 5000}",
        f"timezone = {'[' * 5000}",
    ],
    ids=lambda text: text[:20],
)
def test_a_site_file_at_the_limits_of_its_reader_is_refused(tmp_path, text):
    (tmp_path / "site.toml").write_text(text)

    assert read_or_refuse(load_site, tmp_path / "site.toml") is None


def test_a_model_card_that_is_nested_without_end_is_refused():
    with pytest.raises(InputError, match="is damaged"):
        Model.from_bytes(b'{"spec": ' + b"[" * 5000, b"")


def test_a_damaged_model(tmp_path):
    card, weights = Model.load().to_bytes()

    def make(rng):
        if rng.random() < 0.5:
            return json.dumps(damaged_tree(rng, json.loads(card))).encode(), weights[:2000]
        if rng.random() < 0.5:
            return damaged_bytes(rng, card), weights[:2000]
        return card, damaged_bytes(rng, weights[:2000])

    def check(made):
        (tmp_path / "model.json").write_bytes(made[0])
        (tmp_path / "weights.safetensors").write_bytes(made[1] + weights[2000:])
        read_or_refuse(Model.load, tmp_path)

    fuzz(40, make, check)
