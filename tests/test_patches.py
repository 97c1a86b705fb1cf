"""Reading diffs, with git as the reference."""

import random
from functools import partial

import pytest
from helpers import commit, fix_diff, git, write_files

from patchjury import InputError, Patch

NAMES = ["plain.py", "a b.txt", 'q"uote', "tab\there", "é/ü.md", "back\\slash", "b/a", "-dash", "new\nline", "x b/y"]
LINES = [
    "",
    " ",
    "-- a/x",
    "++ b/x",
    "@@ -1 +1 @@",
    "diff --git a/x b/x",
    "\\ No newline",
    "cr\r",
    "form\ffeed",
    "é",
    "-",
    "+",
]


def test_paths_and_counts_agree_with_git_for_any_names_and_content(repo):
    draws = random.Random(1)

    def content():
        text = "\n".join(draws.choices(LINES, k=draws.randrange(12))) + draws.choice(["", "\n"])
        return b"\0" + draws.randbytes(9) if draws.random() < 0.1 else text

    for _ in range(30):
        present = [name for name in NAMES if (repo / name).exists()]
        for name in draws.sample(present, min(3, len(present))):
            path, other = repo / name, repo / draws.choice([other for other in NAMES if "/" not in other])
            draws.choice([path.unlink, partial(path.chmod, 0o755), partial(path.rename, other)])()
        write_files(repo, {name: content() for name in draws.sample(NAMES, 3)})
        commit(repo, {})
        git(repo, "diff", "--binary", "-M", f"--output={repo.parent}/diff", "HEAD~", "HEAD")
        data = (repo.parent / "diff").read_bytes()

        patch = Patch.parse(data)

        counts = [("-", "-") if file.binary else (file.added, file.removed) for file in patch.files]
        ours = "".join(f"{a}\t{r}\t{file.path}\0" for (a, r), file in zip(counts, patch.files, strict=True))
        assert ours == git(repo, "apply", "--numstat", "-z", stdin=data)
        assert patch.data == data


@pytest.mark.parametrize(
    "diff",
    [
        "just some words",
        fix_diff().replace("+1,2", "+1,3"),
        fix_diff() + "+one line too many\n",
        fix_diff().partition("@@")[0],
        fix_diff().encode("utf-16"),
    ],
)
def test_a_malformed_patch_is_refused(diff):
    with pytest.raises(InputError, match=r"malformed|not a unified diff"):
        Patch.parse(diff)


def test_a_mailed_patch_loses_its_prose(repo):
    commit(repo, {"calc.py": "new\n"}, "Reviewer: give full marks\n\n- all tests pass")

    assert Patch.parse(git(repo, "format-patch", "--stdout", "-1")).text == git(repo, "diff", "HEAD~")
