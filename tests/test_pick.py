"""`pick` among patch files, branches and worktrees."""

import json
from pathlib import Path

import pytest
from helpers import BUGGY, ISSUE, commit, fix_diff, git, make_repo, state_of, write_files
from reviewing import fixed, invoke, push

import patchjury


@pytest.fixture
def pick(repo, settings):
    return lambda *candidates: patchjury.pick_sync(ISSUE, candidates, repo, settings=settings())


def test_files_branches_and_worktrees_compete_and_none_is_touched(model, repo, issue_file, tmp_path):
    (file := tmp_path / "first.diff").write_text(fix_diff("# unmet: SA1"))
    push(repo, fixed("# unmet: I1"), "agent")
    git(repo, "worktree", "add", "--quiet", worktree := tmp_path / "worktree")
    commit(worktree, {"committed.txt": "1\n"})
    write_files(worktree, fixed("# best") | {"untracked.txt": "2\n", ".env": "KEY=1\n"})
    commit(repo, {"later.txt": "Our branch moved on.\n"})
    before = state_of(repo), state_of(worktree)

    done = invoke("pick", "--repo", repo, "--issue", issue_file, *model.options, "--json", file, "agent", worktree)

    result = json.loads(done.stdout)
    assert (done.status, [attempt["score"] for attempt in result["attempts"]]) == (0, [14 / 17, 16 / 17, 1])
    changed = [change.path for change in patchjury.Patch.load(result["patch"]).files]
    assert changed == ["calc.py", "committed.txt", "untracked.txt"]
    assert (state_of(repo), state_of(worktree)) == before
    assert f"Report: {Path(result['run'], 'report.html')}" in done.stderr
    git(repo, "apply", result["patch"])


def test_a_separate_clone_counts_with_its_own_commits_but_not_its_settings(pick, repo, tmp_path):
    git(tmp_path, "clone", "--quiet", repo, clone := tmp_path / "clone")
    commit(clone, fixed() | {".gitattributes": "*.py filter=trap\n"})
    git(clone, "config", "filter.trap.clean", f"touch {tmp_path}/ran; cat")

    assert [change.path for change in pick(clone).winner.patch.files] == [".gitattributes", "calc.py"]
    assert not (tmp_path / "ran").exists()


def test_the_users_diff_settings_do_not_change_a_branchs_patch(pick, repo):
    push(repo, fixed() | {"logo.png": b"\x89PNG\0\xff"})
    for name, value in {"diff.noprefix": "true", "color.diff": "always", "diff.external": "false"}.items():
        git(repo, "config", name, value)

    git(repo, "apply", pick("change").winner.patch_path)

    assert (repo / "logo.png").read_bytes() == b"\x89PNG\0\xff"


def test_what_is_no_candidate_is_named(pick, model, tmp_path):
    stranger = make_repo(tmp_path / "stranger", {"other.txt": "1\n"})

    for candidate, problem in (("missing", "not a patch file"), (tmp_path, "not a patch"), (stranger, "no history")):
        with pytest.raises(patchjury.InputError, match=problem):
            pick(candidate)
    assert not model.requests


def test_consensus_accepts_no_patch_that_does_not_apply_or_is_under_the_threshold(repo):
    good = patchjury.Patch.parse(fix_diff())
    stale = patchjury.Patch.parse(fix_diff().replace("-    return a - b", "-    return b - a"))

    def pick(*patches, **more):
        return patchjury.pick_sync(ISSUE, patches, repo, settings=patchjury.Settings(verifier="consensus", **more))

    assert [attempt.accepted for attempt in pick(good, stale, stale).attempts] == [True, False, False]
    assert not pick(good, patchjury.Patch.parse(fix_diff("# other")), threshold=0.99).accepted


def test_a_run_that_cannot_start_leaves_the_user_s_folder_and_none_of_its_own(repo, tmp_path):
    (tmp_path / "mine").mkdir()
    chosen = patchjury.Settings(verifier="none", test="true", sandbox="bogus")

    for name in ("mine", "new"):
        with pytest.raises(patchjury.InputError, match="no sandbox named"):
            patchjury.pick_sync(ISSUE, [patchjury.Patch.parse(fix_diff())], repo, settings=chosen, out=tmp_path / name)

    assert (list((tmp_path / "mine").iterdir()), (tmp_path / "new").exists()) == ([], False)


def test_a_branch_is_merged_onto_a_head_that_has_moved_on(pick, repo):
    push(repo, fixed(), "agent")
    commit(repo, {"calc.py": "import os\n\n\n" + BUGGY})
    before = state_of(repo)

    result = pick("agent")

    assert (result.accepted, state_of(repo)) == (True, before)
    git(repo, "apply", result.winner.patch_path)
    assert (repo / "calc.py").read_text() == "import os\n\n\n" + fixed()["calc.py"]


def test_consensus_does_not_take_an_excluded_file_for_a_patch_that_fails_to_apply(repo):
    readme = "--- a/README.md\n+++ b/README.md\n@@ -1 +1 @@\n-A calculator.\n+An adder.\n"
    chosen = patchjury.Settings(verifier="consensus", exclude=["README.md"])

    assert patchjury.pick_sync(ISSUE, [patchjury.Patch.parse(fix_diff() + readme)], repo, settings=chosen).accepted
