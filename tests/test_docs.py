"""The README's commands run as written, and the pages' links lead somewhere."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pandas as pd

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *ROOT.glob("C*.md"), *ROOT.glob("docs/*/*.md")]


def readme_examples():
    """Each block's commands, less the word polyprep."""
    blocks = re.findall(r"```sh\n(polyprep .*?)```", PAGES[0].read_text(encoding="utf-8"), re.S)
    return [[shlex.split(c)[1:] for c in b.replace("\\\n", "").splitlines()] for b in blocks]


def test_the_example_with_a_named_set(data_dir, cli_here):
    (precompute, train), _ = readme_examples()
    cli_here(*precompute)
    assert json.loads(cli_here(*train, "--epochs", 15, "--json").stdout)["test"] > 0.75


def test_the_example_with_own_tables(cli_here, tmp_path):
    shutil.copytree(ROOT / "data/example", tmp_path / "data/example")
    _, commands = readme_examples()
    _, trained, _, _ = (cli_here(*words, "--json") for words in commands)
    assert json.loads(trained.stdout)["test"] > 0.7
    scores = pd.read_csv(tmp_path / "december.csv", dtype=str)
    payments = pd.read_csv(tmp_path / "data/example/payments.csv", dtype=str)
    assert set(scores["id"]) >= set(payments.query("paid_on < '2024-12'")["payer"])
    assert scores["id"].is_unique


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_page_and_a_heading():
    broken = []
    for page in PAGES:
        for link in re.findall(r"\]\((?!http)([^) ]+)\)", page.read_text(encoding="utf-8")):
            file, _, anchor = link.partition("#")
            target = page.parent / file if file else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert not broken
