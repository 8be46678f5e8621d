#!/bin/sh
# Prints the interpreter that .venv is made from: the version in .python-version, or failing that a newer one.
set -u
wanted=$(cat .python-version)

# Prints the program's real path and ends the script, if it runs and is new enough.
accept() {
    "$1" -c "import sys; assert sys.version_info >= ($(echo "$wanted" | tr . ,)); print(sys.executable)" 2>/dev/null && exit
}

accept "python$wanted"
if command -v uv >/dev/null && uv python install --no-bin "$wanted" >&2; then
    accept "$(uv python find --no-project --managed-python "$wanted")"
fi

# In this folder, pyenv refuses to run any version but the one in .python-version.
cd /
echo "Python $wanted is not installed. A newer one does everything but run Ray." >&2
accept python3
accept python3.15
echo "Install Python $wanted, or install uv (https://docs.astral.sh/uv/), which fetches it. Then run make again." >&2
exit 1
