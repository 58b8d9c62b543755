"""Skills on disk."""

import os
import subprocess


def write_skill(parent, name, body="Do it.", *, head=None, files=None):
    (folder := parent / name).mkdir(parents=True, exist_ok=True)
    head = f"name: {name}\ndescription: About {name}." if head is None else head
    (folder / "SKILL.md").write_text(f"---\n{head}\n---\n\n{body}\n", encoding="utf-8")
    for path, text in (files or {}).items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    return folder


def tree(folder):
    """Everything under it, without following links."""
    found = (os.path.join(at, name) for at, dirs, files in os.walk(folder) for name in dirs + files)
    return sorted(os.path.relpath(path, folder) for path in found)


def commit(folder, branch="main"):
    """Makes the folder a git repository if it is none, commits all of it, and gives its URL."""
    git = ["git", "-C", folder, "-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    for words in (["init", "-q"], ["checkout", "-qB", branch], ["add", "."], ["commit", "-qm", "Skills"]):
        subprocess.run([*git, *words], check=True)
    return folder.as_uri()
