#!/bin/sh
# Usage: try-installs.sh PYTHON [wheel|git]...
# Installs the last commit into a clean environment outside the checkout, and runs the demo there.
set -eu
python=$1 checkout=$PWD
shift
for way in ${*:-wheel git}; do
    folder=$(mktemp -d)
    source=git+file://$checkout
    if [ "$way" = wheel ]; then
        git clone --quiet "$checkout" "$folder/source"
        # This builds the sdist, and then the wheel from that.
        "$checkout/.venv/bin/python" -m build --outdir "$folder" "$folder/source" >/dev/null
        rm -rf "$folder/source"
        source=$(echo "$folder"/*.whl)
    fi
    "$python" -m venv "$folder/environment"
    "$folder/environment/bin/pip" install --quiet "$source"
    (cd "$folder" && environment/bin/boxvet demo </dev/null && environment/bin/boxvet -w boxvet-demo doctor)
    echo "The demo ran from $way, on $("$python" --version)."
    rm -rf "$folder"
done
