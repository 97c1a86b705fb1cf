"""The repository as an agent sees it, and the patch that it made."""
