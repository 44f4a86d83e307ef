# Sourced by the other scripts. `environment [EXTRAS]` makes .venv, installs the project into it
# if an extra is new or pyproject.toml has changed since the last time, and puts it first on PATH.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

find_python() {
    local name
    for name in ${PYTHON:-} python3 python python3.{14,13,12,11}; do
        if "$name" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$name"
            return
        fi
    done
    echo "This needs Python 3.11 or later. Install it, or set PYTHON to its path." >&2
    return 1
}

# What an installation was made from.
stamp() {
    echo "$root"
    cat "$root/pyproject.toml"
}

environment() {
    local extras=${1:-} venv=$root/.venv python part is_installed=true
    if ! "$venv/bin/python" -m pip --version >/dev/null 2>&1; then
        python=$(find_python) || exit 1
        echo "Creating $venv" >&2
        if ! "$python" -m venv --clear "$venv"; then
            echo "Python cannot make a virtual environment. On Debian, install python3-venv." >&2
            exit 1
        fi
    fi
    for part in core ${extras//,/ }; do
        stamp | cmp -s - "$venv/installed-$part" || is_installed=false
    done
    if ! $is_installed; then
        echo "Installing task-accounting${extras:+[$extras]}" >&2
        "$venv/bin/python" -m pip install --quiet --disable-pip-version-check \
            --editable "$root${extras:+[$extras]}"
        for part in core ${extras//,/ }; do
            stamp >"$venv/installed-$part"
        done
    fi
    PATH=$venv/bin:$PATH
}
