"""Patches from branches and folders, made without writing to any repository."""

import os
import shutil
import tempfile
from pathlib import Path

from patchjury.core.errors import InputError
from patchjury.core.patch import Patch
from patchjury.workspace.changes import is_by_product
from patchjury.workspace.git import DIFF, Git, nul_separated
from patchjury.workspace.repository import Repository
from patchjury.workspace.tree import is_untracked_credential

# Submodules are left out: their commits are no text to judge, and looking into one runs its settings.
_OPTIONS = (*DIFF, "--ignore-submodules=all")


async def merge_base(repository: Repository, one: str, two: str) -> str:
    result = await repository.git.attempt("merge-base", one, two)
    if result.returncode == 0:
        return result.stdout.decode().strip()
    if await repository.git.line("rev-parse", "--is-shallow-repository") == "true":
        raise InputError(
            "This checkout is shallow and lacks the merge base. Run `git fetch --unshallow`, "
            "or check out with fetch-depth: 0."
        )
    raise InputError(f"The commits {one[:10]} and {two[:10]} share no history.")


async def diff_commits(repository: Repository, base: str, head: str) -> Patch:
    # A change must not hide itself by marking its files as binary in .gitattributes.
    with tempfile.TemporaryDirectory(prefix="patchjury-") as empty:
        git_dir = await repository.git.line("rev-parse", "--absolute-git-dir")
        git = Git(Path(empty), {"GIT_DIR": git_dir, "GIT_WORK_TREE": empty, "GIT_INDEX_FILE": f"{empty}/index"})
        return Patch.parse(await git("diff-tree", "-r", *_OPTIONS, base, head, "--"))


class FolderDiffs:
    """Compares folders with a commit: the working tree, another worktree, or a plain copy."""

    def __init__(self, repository: Repository, git_dir: str, objects: str) -> None:
        self._repository = repository
        self._git_dir = git_dir
        self._objects = objects

    @classmethod
    async def open(cls, repository: Repository) -> "FolderDiffs":
        answer = await repository.git.line("rev-parse", "--absolute-git-dir", "--git-path", "objects")
        git_dir, objects = answer.split("\n")
        return cls(repository, git_dir, str(repository.root / objects))

    async def diff(self, base: str, folder: Path, tracked_at: str | None = None) -> Patch:
        """`tracked_at` is the commit whose files count even where they are ignored; by default `base`."""
        with tempfile.TemporaryDirectory(prefix="patchjury-") as scratch:
            (Path(scratch) / "info").mkdir()
            (Path(scratch) / "info/alternates").write_text(f"{self._objects}\n")
            # Our repository's settings count, never those in the folder's own `.git`.
            places = {"GIT_DIR": self._git_dir, "GIT_WORK_TREE": str(folder), "GIT_OBJECT_DIRECTORY": scratch}
            git = Git(folder, places | {"GIT_INDEX_FILE": f"{scratch}/index", "GIT_LITERAL_PATHSPECS": "1"})
            unsplit, own_index = ("-c", "core.splitIndex=false"), Path(self._git_dir, "index")
            if folder == self._repository.root and own_index.exists():
                shutil.copy2(own_index, f"{scratch}/index")
            else:
                await git(*unsplit, "read-tree", tracked_at or base)
            others = await git.fields("ls-files", "-z", "--others", "--exclude-standard")
            if new := [path for path in others if _belongs(folder, path)]:
                await git(*unsplit, "update-index", "--add", "--replace", "-z", "--stdin", stdin=nul_separated(new))
            return Patch.parse(await git("diff-index", *_OPTIONS, base, "--"))


def _belongs(folder: Path, path: str) -> bool:
    if path.endswith("/") or not os.access(folder / path, os.R_OK, follow_symlinks=False):
        return False
    return not is_by_product(folder, path) and not is_untracked_credential(folder, path)
