"""Every format, read back by a real reader of it. The page is opened in Chromium."""

import csv
import json
import re
import shutil
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import pytest
import yaml
from helpers import ISSUE, fix_diff, write_files
from junitparser import JUnitXml
from markdown_it import MarkdownIt
from playwright.sync_api import expect, sync_playwright
from reviewing import commands_in, invoke, judging, picture
from scripted import Say, bash, call, each_attempt, edit, rubric_data, steps

CHROMIUM = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
FORMATS = ("markdown", "junit", "sarif", "csv", "html")
HOSTILE = (
    "=cmd|x </script><img src=x onerror=alert(1)> <!-- patchjury  --> {{7*7}} ${{ secrets.KEY }} {0} @octocat #12 "
    "[a](https://evil.invalid) ![b](x) www.evil.invalid **c** _d_ `<b>@e` \\ ]]> \x1b[31m\x00\uffff "
    "\n::error::x\n# f\n/merge"
)


@pytest.fixture
def reports(model, tmp_path, monkeypatch):
    """Grade patches, given by file name, and return the path of each format."""
    monkeypatch.chdir(tmp_path)

    def write(patches, issue=ISSUE, **descriptions):
        inputs = {"issue.md": issue, "rubrics.yaml": yaml.safe_dump(rubric_data(**descriptions), sort_keys=False)}
        write_files(tmp_path, patches | inputs)
        files = {name: tmp_path / f"out/report.{name}" for name in FORMATS}
        options = [f"--{name}={path}" for name, path in files.items()]
        done = invoke("grade", "--rubric=rubrics.yaml", "--issue=issue.md", *model.options, *options, *patches)
        assert done.status in (0, 1), done.stderr
        return files

    return write


@pytest.fixture
def hostile(reports, model):
    model.judge = judging(SA1={"met": False, "evidence": HOSTILE, "file": "calc.py", "line": 2, "test": HOSTILE})
    line = " ".join(HOSTILE.replace("\0", "").split())
    return reports({"@all|<i>.diff": fix_diff(f"# {line}"), "b.diff": fix_diff()}, issue=line, SA1=HOSTILE)


@pytest.fixture
def open_page():
    """Open a report. Any script error, dialog or request for anything else fails the test."""
    if not CHROMIUM:
        pytest.skip("Chromium is not installed.")
    troubles = []

    # Playwright runs an event loop of its own, so it starts only once patchjury has finished.
    @cache
    def browser():
        playwright = stack.enter_context(sync_playwright())
        return stack.enter_context(playwright.chromium.launch(executable_path=CHROMIUM))

    def opened(path, **options):
        page = browser().new_page(offline=True, **options)
        page.on("pageerror", lambda error: troubles.append(error.message))
        page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda message: troubles.append(message.text))
        page.on("request", lambda r: r.url.startswith((path.as_uri(), "data:")) or troubles.append(r.url))
        page.goto(path.as_uri())
        return page

    with ExitStack() as stack:
        yield opened
    assert not troubles


def test_junit_has_a_case_for_each_item_and_an_empty_patch_passes_none(reports):
    xml = JUnitXml.fromfile(str(reports({"a.diff": fix_diff("# unmet: SA1 I2"), "empty.diff": ""})["junit"]))

    graded, empty = xml
    failed = {case.name: case.result[0].message for case in graded if not case.is_passed}
    assert failed == {
        "SA1: Requirement SA1 holds.": "Evidence for SA1.",
        "I2: Requirement I2 holds.": "Evidence for I2.",
    }
    assert (graded.tests, graded.failures, empty.failures, xml.tests, xml.failures) == (13, 2, 13, 26, 15)


def test_sarif_locates_every_unmet_item_inside_the_repository(reports, model):
    cited = {"FC1": (None, None), "SA1": ("b/calc.py", 1), "I1": ("../../etc/passwd", 9), "R1": ("my docs/é.md", 40)}
    model.judge = judging(**{name: {"met": False, "file": file, "line": line} for name, (file, line) in cited.items()})

    (run,) = json.loads(reports({"a.diff": fix_diff()})["sarif"].read_text())["runs"]

    places = [(r["ruleId"], r["level"], r["locations"][0]["physicalLocation"]) for r in run["results"]]
    assert [(*head, place["artifactLocation"]["uri"], place["region"]["startLine"]) for *head, place in places] == [
        ("FC1", "warning", "calc.py", 2),
        ("SA1", "error", "calc.py", 1),
        ("I1", "note", "calc.py", 2),
        ("R1", "warning", "my%20docs/%C3%A9.md", 40),
    ]
    assert len(run["tool"]["driver"]["rules"]) == 13


def test_hostile_text_stays_text_in_every_file(hostile):
    markdown = hostile["markdown"].read_text()
    rendered = MarkdownIt("commonmark").enable("table").render(markdown)
    ours = "h2 h3 h4 p strong ul li br code details summary sub table thead tbody tr th td"
    assert set(re.findall(r"<([\w!]+)", rendered)) == set(ours.split())
    assert not re.search(r"@\w|#12|://|www\.|<strong>c", rendered)
    assert not re.search(r"^(/|::|# )", markdown, re.MULTILINE)
    assert "{{7*7}} ${{ secrets.KEY }}" in rendered

    failures = [
        case.result[0].message for suite in JUnitXml.fromfile(str(hostile["junit"])) for case in suite if case.result
    ]
    assert "</script><img src=x onerror=alert(1)>" in failures[0]

    message = json.loads(hostile["sarif"].read_text())["runs"][0]["results"][0]["message"]["text"]
    assert "{{0}}" in message
    assert "](" not in message

    with hostile["csv"].open(encoding="utf-8-sig", newline="") as file:
        assert [row[0] for row in csv.reader(file)] == ["name", "'@all|<i>.diff", "b.diff"]


def test_hostile_text_stays_text_in_the_page(hostile, open_page):
    page = open_page(hostile["html"])

    for part in ("h1", "#evidence blockquote", "#checklist", ".row.lit"):
        expect(page.locator(part)).to_contain_text("</script><img src=x onerror=alert(1)>")
        expect(page.locator(part)).to_contain_text("{{7*7}}")
    expect(page.locator("img, a")).to_have_count(0)


def test_a_cell_shows_its_evidence_beside_its_line_by_mouse_or_keyboard(reports, model, open_page):
    long = "--- /dev/null\n+++ b/long.txt\n@@ -0,0 +1,3000 @@\n" + "".join(f"+line {n + 1}\n" for n in range(3000))
    quoting, outside = {"evidence": "It does `a + b`."}, {"met": False, "file": "other.py", "line": 3}
    model.judge = judging(
        FC1=quoting, R1={"met": False, "file": "long.txt", "line": 2900}, R2=outside, FC2={"file": "calc.py"}
    )
    path = reports({"a.diff": fix_diff() + long, "b.diff": fix_diff("# b") + long})["html"]
    page = open_page(path)

    page.get_by_label("FC1 met").first.click()
    expect(page.locator("#evidence")).to_contain_text("It does a + b.")
    expect(page.locator(".row.lit span")).to_have_text("    return a + b")
    page.keyboard.press("ArrowRight")
    expect(page.locator(".row.lit")).to_have_count(2)
    for key in ("End", "ArrowLeft"):
        page.keyboard.press(key)
    expect(page.locator("#evidence")).to_contain_text("other.py:3 is outside the lines of the diff")
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("Enter")
    expect(page.locator(".row.lit span")).to_have_text("line 2900")
    expect(page.locator(".row.lit")).to_be_in_viewport()
    expect(page.locator("#panel")).to_contain_text("more lines are not shown")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    page.reload()
    expect(page.locator("#evidence h2")).to_contain_text("R1important · b.diff")

    phone = open_page(path, viewport={"width": 360, "height": 740}, color_scheme="dark")
    assert phone.evaluate("document.documentElement.scrollWidth") == 360
    shade = "() => getComputedStyle(document.body).backgroundColor"
    assert phone.evaluate(shade) != page.evaluate(shade)
    phone.get_by_text("Light / dark").click()
    assert phone.evaluate(shade) == page.evaluate(shade)


def test_a_run_leaves_a_page_with_the_reason_the_logs_and_their_pictures(model, repo, issue_file, open_page):
    (repo / "plot.png").write_bytes(picture())

    def solver(comment):
        looking = Say("The <b>sign</b> is wrong.", edit("view", repo / "plot.png").calls)
        return steps(bash(f"sed -i 's/a - b/a + b  {comment}/' calc.py"), looking)

    model.solver = each_attempt(solver("# other"), solver("# best"))
    model.author = steps(call("search", pattern="add"), call("submit_rubric", **rubric_data()))
    done = invoke("solve", "--repo", repo, "--issue", issue_file, "-k2", "--json", *model.options)
    page = open_page(Path(json.loads(done.stdout)["run"], "report.html"))

    expect(page.locator(".callout")).to_contain_text("It handles the empty input.")
    expect(page.locator("#grid tbody tr").first).to_contain_text("winner")
    expect(page.locator("#panel")).to_contain_text("# best")
    page.get_by_role("tab", name="Log", exact=True).click()
    assert {"THOUGHT", "ACTION", "OBSERVATION"} < set(page.locator(".entry h3").all_text_contents())
    expect(page.locator("#panel")).to_contain_text("The <b>sign</b> is wrong.")
    expect(page.locator(".entry img")).to_have_js_property("naturalWidth", 40)
    page.keyboard.press("ArrowRight")
    expect(page.locator("#panel")).to_contain_text("search: add")


def test_the_guides_commands_work(model, repo, tmp_path, monkeypatch):
    write_files(repo, {"issue.md": ISSUE, "first.diff": fix_diff(), "second.diff": fix_diff("# unmet: SA1")})
    monkeypatch.chdir(repo)

    for arguments in commands_in("reports.md"):
        assert invoke(*arguments, *([] if arguments[0] == "view" else model.options)).status == 0, arguments

    assert "**Best:** first.diff" in (repo / "summary.md").read_text()
    assert [suite.name for suite in JUnitXml.fromfile("items.xml")] == ["first.diff"]


def test_a_run_with_no_patch_and_no_rubric_still_has_every_report(model, repo, issue_file, tmp_path, open_page):
    options = [f"--{name}={tmp_path}/report.{name}" for name in FORMATS]

    done = invoke("solve", "--repo", repo, "--issue", issue_file, "-k1", "--verifier=none", *model.options, *options)

    assert (done.status, len(list(tmp_path.glob("report.*")))) == (1, len(FORMATS))
    expect(open_page(tmp_path / "report.html").locator("#panel")).to_have_text("Nothing was changed.")
