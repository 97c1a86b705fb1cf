"""A small project with a past and a future, and tasks for it in SWE-bench's form."""

import json
import subprocess

from helpers import BUGGY, ISSUE, commit, git, make_repo, write_files

FIXED = "def add(a, b):\n    return a + b  # upstream-fix\n"
# Reports as pytest, as Django, or in JUnit XML. Like pytest, it obeys a conftest.py.
RUNNER = """\
import os, runpy, sys
sys.path.insert(0, "")
style, results = sys.argv[1], {}
hooks = runpy.run_path("conftest.py") if os.path.exists("conftest.py") else {}
for path in sorted(os.listdir("tests")):
    for name, test in runpy.run_path("tests/" + path).items():
        if name.startswith("test_"):
            try:
                status = test() or "PASSED"
            except Exception as error:
                status = getattr(error, "status", "FAILED")
            results[test.__doc__ or name] = hooks.get("report", lambda status: status)(status)
if style == "pytest":
    print(*(f"{status} tests::{name}" for name, status in results.items()), sep="\\n")
elif style == "django":
    print(*(f"{name} ... {'ok' if status == 'PASSED' else 'FAIL'}" for name, status in results.items()), sep="\\n")
else:
    cases = (f'<testcase name="{n}">{"" if s == "PASSED" else "<failure/>"}</testcase>' for n, s in results.items())
    open(style, "w").write(f"<testsuite>{''.join(cases)}</testsuite>")
sys.exit("FAILED" in results.values())
"""
# An editable install that needs no package index, and that leaves an ignored file which the code imports.
BACKEND = """\
import os, zipfile
def build_editable(folder, config_settings=None, metadata_directory=None):
    open("lib/built.py", "w").write(open("speedup.c").read())
    with zipfile.ZipFile(os.path.join(folder, "calc-1-py3-none-any.whl"), "w") as wheel:
        wheel.writestr("calc.pth", os.path.abspath("lib"))
        wheel.writestr("calc-1.dist-info/METADATA", "Metadata-Version: 2.1\\nName: calc\\nVersion: 1\\n")
        wheel.writestr("calc-1.dist-info/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr("calc-1.dist-info/RECORD", "")
    return "calc-1-py3-none-any.whl"
"""
INSTALLED = {
    "backend.py": BACKEND,
    "speedup.c": "OFFSET = 0\n",
    ".gitignore": "built.py\n__pycache__/\n",
    "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n',
}
OLD_TEST = "from calc import add\ndef test_zero():\n    assert add(1, 0) == 1\n"
HIDDEN_TEST = "from calc import add\ndef test_sum():\n    assert add(2, 3) == 5  # hidden-test\n"


class Benchmark:
    def __init__(self, folder, source="calc.py", files=None, hidden=HIDDEN_TEST):
        self.folder, self.source, self.tasks = folder, source, folder / "tasks.jsonl"
        first = {source: BUGGY, "runner.py": RUNNER, "tests/test_old.py": OLD_TEST} | (files or {})
        self.clone = make_repo(folder / "repos/acme__calc", first)
        self.base = commit(self.clone, {"README.md": "A calculator.\n"})
        self.patch, self.test_patch = self.diff({source: FIXED}), self.diff({"tests/test_new.py": hidden})
        self.future = commit(self.clone, {source: FIXED, "tests/test_new.py": hidden}, "Fix add")
        git(self.clone, "tag", "v2.0")
        git(self.clone, "checkout", "--quiet", "--detach", self.base)
        self.options = ["--tasks", self.tasks, "--repos", folder / "repos"]
        self.write(self.task())

    def diff(self, files):
        write_files(self.clone, files)
        git(self.clone, "add", "--all")
        diff = git(self.clone, "diff", "--cached")
        git(self.clone, "reset", "--quiet", "--hard")
        return diff

    def task(self, number=1, **changes):
        return {
            "instance_id": f"acme__calc-{number}",
            "repo": "acme/calc",
            "base_commit": self.base,
            "problem_statement": ISSUE,
            "patch": self.patch,
            "test_patch": self.test_patch,
            "log_parser": "junit",
            "test_command": "python3 runner.py {junit}",
            "FAIL_TO_PASS": ["test_sum"],
            "PASS_TO_PASS": ["test_zero"],
        } | changes

    def official_task(self, number=1, style="pytest", **changes):
        script = [
            "#!/bin/bash",
            "set -uxo pipefail",
            "source /opt/miniconda3/bin/activate",
            "cd /testbed",
            "export RUNNER=runner.py",
            f"git apply -v - <<'EOF_1'\n{self.test_patch}\nEOF_1",
            ": '>>>>> Start Test Output'",
            f"python3 $RUNNER {style}",
            ": '>>>>> End Test Output'",
        ]
        fields = {"eval_script": "\n".join(script), "log_parser": f"parse_log_{style}", "eval_type": "pass_and_fail"}
        lists = {"FAIL_TO_PASS": '["tests::test_sum"]', "PASS_TO_PASS": '["tests::test_zero"]'}
        return self.task(number, **fields | lists | changes)

    def write(self, *tasks):
        write_lines(self.tasks, tasks)

    def pin(self, number=1):
        asked = ["python3", "-c", "import platform; print(platform.python_version())"]
        version = subprocess.run(asked, capture_output=True, text=True).stdout.strip()
        pins = f"name: testbed\ndependencies:\n  - python={version}=h0_0\n  - zlib=1.2.13=h1_0\n"
        write_files(self.folder, {f"environments/acme__calc/{number}/environment.yml": pins})

    def predictions(self, *diffs, number=1):
        rows = [{"instance_id": f"acme__calc-{number}", "model_name_or_path": "m", "model_patch": d} for d in diffs]
        return write_lines(self.folder / "predictions.jsonl", rows)


def write_lines(path, rows):
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return path


def read_lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]
