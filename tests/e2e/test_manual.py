"""The manual leads where it says."""

import re

import pytest

from recipes import shell
from support import BIN, ROOT, Cluster

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_has_its_page_and_heading(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", it).replace(" ", "-") for it in headings]


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\]\(docs/([\w-]+\.md)\)", (ROOT / "README.md").read_text()))
    assert listed == {page.name for page in ROOT.glob("docs/*.md")}


def test_the_test_of_every_rule_exists():
    table = (ROOT / "docs/security.md").read_text().split("| Rule | Guarded by |")[1]
    named = re.findall(r"`(\w+_\w+_\w+)`", table)
    tests = "".join(path.read_text() for path in ROOT.glob("tests/*/test_*"))
    assert len(named) > 40
    assert [name for name in named if not re.search(rf"\b{name}[()]", tests)] == []


def test_the_readmes_steps_by_hand(tmp_path):
    steps = re.findall(r"^```sh\nmake\n(.*?)^```", (ROOT / "README.md").read_text(), re.M | re.S)[0]
    try:
        done = shell(steps.replace("/tmp/try", str(tmp_path / "try")).replace("$PWD/build/bin",
                                                                              str(BIN)), ROOT, {})
        assert "Verified OK" in done.stdout
    finally:
        Cluster(tmp_path / "try").destroy()
