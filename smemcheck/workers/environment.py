"""This module holds the environment variables that the checked code sees."""

import os

# These differ between commands, commits or terminals. Hidden from the code, they cannot make a stored result stale.
_OF_THE_SHELL = ("_", "SHLVL", "OLDPWD", "PS1", "WINDOWID", "TMUX_PANE", "WT_SESSION", "PYTEST_CURRENT_TEST")
_OF_A_SESSION = ("SSH_CLIENT", "SSH_CONNECTION", "SSH_TTY", "TERM_SESSION_ID", "ITERM_SESSION_ID", "XDG_SESSION_ID")
_OF_A_COMMIT = ("GIT_AUTHOR_", "GIT_COMMITTER_", "GIT_INDEX_FILE", "GIT_REFLOG_ACTION", "GIT_PREFIX")

_IN_SCRATCH = ("WARP_CACHE_PATH", "TMPDIR", "TEMP", "TMP")
_FIXED = {"CUDA_VISIBLE_DEVICES": "", "OPENBLAS_NUM_THREADS": "1", "MPLBACKEND": "Agg", "PYTHONUNBUFFERED": "1"}


def inherited() -> dict[str, str]:
    """Return the variables that a worker takes from this process."""
    left_out = {*_OF_THE_SHELL, *_OF_A_SESSION, *_IN_SCRATCH, *_FIXED}
    return {
        name: value for name, value in os.environ.items() if name not in left_out and not name.startswith(_OF_A_COMMIT)
    }


def of_a_worker(scratch: str) -> dict[str, str]:
    """Nothing may touch a real GPU or Warp's kernel cache, or open a window."""
    return inherited() | dict.fromkeys(_IN_SCRATCH, scratch) | _FIXED
