# Finds or builds the Python environment for ./gensec and tools/check, which set $root and source this file.
# `prepare_environment run|dev` sets $python. `run` installs all that any command needs, and `dev` adds the test tools.

MIN_GNURADIO_VERSION=3.10.5
MIN_PYTHON_MINOR_VERSION=11
SIONNA_REQUIREMENT=sionna-no-rt==2.2.0
RUN_MODULES="fpsample jinja2 laspy lazrs mapbox_earcut matplotlib numba numpy PIL plyfile pydantic pye57 pyfftw pykdtree pypcd4 pyproj rich safetensors scipy sigmf skimage tensorboardX torch trimesh typer yaml zmq"
DEV_MODULES="DracoPy h5py hypothesis importlinter material mkdocs mkdocstrings mypy pip pytest pytest_timeout rosbags ruff sacrebleu transformers xdist"
CONDA_HINT="docs/guides/install.md shows how to get it from conda-forge, without root"
SUPPORTED_SYSTEMS="gr-gensec installs itself on Debian 12 and Ubuntu 24.04 or later. On any other Linux it needs GNU Radio $MIN_GNURADIO_VERSION or later, built for Python 3.$MIN_PYTHON_MINOR_VERSION or later; $CONDA_HINT"

print_note() { echo "gensec: $*" >&2; }
exit_with_error() { print_note "$@"; exit 1; }

# has_modules PYTHON "MODULE..."
has_modules() {
    "$1" -c 'import sys, importlib.util as u; sys.exit(not all(map(u.find_spec, sys.argv[1].split())))' "$2" 2>/dev/null
}

# has_gnuradio PYTHON
has_gnuradio() { "$1" -c 'from gnuradio import gr' 2>/dev/null; }

# is_python_at_least PYTHON MINOR_VERSION
is_python_at_least() { "$1" -c "import sys; sys.exit(sys.version_info < (3, $2))"; }

# is_supported_gnuradio VERSION
is_supported_gnuradio() { printf '%s\n' "$MIN_GNURADIO_VERSION" "$1" | sort -VC; }

install_system_packages() {
    command -v apt-get >/dev/null || exit_with_error "these packages are missing, and there is no apt-get: $*. $SUPPORTED_SYSTEMS"
    local as_root=() offered_version
    if [ "$(id -u)" != 0 ]; then
        command -v sudo >/dev/null || exit_with_error "ask an administrator to run: apt-get install $*; or: $CONDA_HINT"
        as_root=(sudo)
    fi
    "${as_root[@]}" apt-get update -qq >&2
    if [[ " $* " = *" gnuradio "* ]]; then
        offered_version=$(LC_ALL=C apt-cache policy gnuradio | sed -n 's/ *Candidate: \([0-9]\)/\1/p')
        is_supported_gnuradio "$offered_version" ||
            exit_with_error "this system offers ${offered_version:-no version} of GNU Radio. $SUPPORTED_SYSTEMS"
    fi
    print_note "installing system packages: $*"
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >&2
}

# Creates .venv on top of the Python that GNU Radio was built for: the active conda environment's, or the system's.
create_gnuradio_venv() {
    local base_python=/usr/bin/python3 packages=() gnuradio_version
    if [ -n "${CONDA_PREFIX:-}" ] && has_gnuradio "$CONDA_PREFIX/bin/python"; then
        base_python=$CONDA_PREFIX/bin/python
    else
        has_gnuradio "$base_python" || packages+=(gnuradio gir1.2-gtk-3.0)
        has_modules "$base_python" SoapySDR || packages+=(python3-soapysdr)
        has_modules "$base_python" ensurepip || packages+=(python3-venv ca-certificates)
        [ ${#packages[@]} = 0 ] || install_system_packages "${packages[@]}"
        # From Python 3.13 on, fpsample has no wheel and is compiled.
        if is_python_at_least "$base_python" 13 && ! { command -v c++ && command -v python3-config; } >/dev/null; then
            install_system_packages g++ python3-dev
        fi
    fi
    gnuradio_version=$("$base_python" -c 'from gnuradio import gr; print(gr.version().lstrip("v"))')
    is_supported_gnuradio "$gnuradio_version" ||
        exit_with_error "this system has GNU Radio $gnuradio_version. $SUPPORTED_SYSTEMS"
    is_python_at_least "$base_python" $MIN_PYTHON_MINOR_VERSION ||
        exit_with_error "GNU Radio was built for $("$base_python" --version). $SUPPORTED_SYSTEMS"
    "$base_python" -m venv --clear --system-site-packages "$root/.venv"
    # GNU Radio is compiled against this NumPy, and crashes on import if pip replaces it.
    "$base_python" -c 'import numpy; print("numpy==" + numpy.__version__)' >"$root/.venv/constraints.txt"
}

# install_python_packages run|dev [PIP_ARGUMENT...]
install_python_packages() {
    local purpose=$1 extras=bags,baselines,keypoints,scene
    local pip_install=(env -u PYTHONPATH "$python" -m pip install --quiet --prefer-binary)
    shift
    [ "$purpose" = run ] || extras=dev
    print_note "installing Python packages into ${python%/bin/python}; this happens once, and PyTorch is a large download"
    (cd "$root" && "${pip_install[@]}" "$@" -e ".[$extras]" >&2) || exit_with_error "pip failed; the next start tries again"
    # Sionna declares NumPy 2, but the LDPC code that the tests compare with also runs on GNU Radio's NumPy 1.
    [ "$purpose" = run ] || "${pip_install[@]}" --no-deps "$SIONNA_REQUIREMENT" >&2
}

# The checksum changes whenever an environment may need other packages.
compute_requirements_checksum() { cat "$root/pyproject.toml" "$root/tools/environment.sh" - <<<"$root" | cksum; }

# is_environment_ready STAMP_FILE
is_environment_ready() { [ -x "$python" ] && [ "$(cat "$1" 2>/dev/null)" = "$(compute_requirements_checksum)" ]; }

export_source_paths() {
    export PYTHONPATH="$root/models:$root/gr-gensec/python:$root/calibration:$root/tools${PYTHONPATH:+:$PYTHONPATH}"
}

# prepare_environment run|dev
prepare_environment() {
    local purpose=$1 modules="gnuradio $RUN_MODULES" active_environment=${VIRTUAL_ENV:-${CONDA_PREFIX:-}}
    [ "$(uname -s)" = Linux ] ||
        exit_with_error "this is $(uname -s), and only Linux is supported. On Windows, use WSL 2 with Ubuntu 24.04"
    [ "$purpose" = run ] || modules="$modules $DEV_MODULES"
    export_source_paths

    python=$active_environment/bin/python
    if [ -n "$active_environment" ] && has_modules "$python" "$modules"; then return; fi

    python=$root/.venv/bin/python
    local stamp_file=$root/.venv/ready-for-$purpose
    if is_environment_ready "$stamp_file"; then return; fi
    {
        flock 9 # A transmitter and a receiver may be started at the same time.
        if ! is_environment_ready "$stamp_file"; then
            [ -e "$root/.venv/constraints.txt" ] && has_gnuradio "$python" || create_gnuradio_venv
            install_python_packages "$purpose" -c .venv/constraints.txt
            compute_requirements_checksum | tee "$stamp_file" >"$root/.venv/ready-for-run"
        fi
    } 9>"$root/.venv.lock"
}

# Builds .venv-latest on the Python version in .python-version, with the latest release of every library.
prepare_environment_without_gnuradio() {
    local base_python stamp_file=$root/.venv-latest/ready-for-dev
    base_python=python$(cat "$root/.python-version")
    python=$root/.venv-latest/bin/python
    export_source_paths
    if is_environment_ready "$stamp_file"; then return; fi
    command -v "$base_python" >/dev/null || exit_with_error "$base_python is not on the PATH; install that version of Python"
    [ -x "$python" ] || "$base_python" -m venv "$root/.venv-latest"
    install_python_packages dev --upgrade
    compute_requirements_checksum >"$stamp_file"
}
