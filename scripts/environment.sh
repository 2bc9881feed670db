# shellcheck shell=bash
# Sourced by the other scripts, from the checkout's root.

# Make the virtual environment $1 if it is not there, and activate it.
enter_environment() {
    local python=${PYTHON:-python3} programs=$1/bin
    if [[ $OSTYPE == msys* || $OSTYPE == cygwin* ]]; then # Git Bash on Windows
        python=${PYTHON:-python} programs=$1/Scripts
    fi
    if ! "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
        echo "gpuforest needs Python 3.11 or newer. Set PYTHON to such an interpreter." >&2
        exit 1
    fi
    [ -f "$programs/activate" ] || "$python" -m venv "$1"
    # shellcheck source=/dev/null
    source "$programs/activate"
}

# Print the extra that suits the NVIDIA driver, cuda12 or cuda13, or nothing if there is none.
cuda_extra() {
    local driver
    driver=$(nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null) || return 0
    driver=${driver%%.*}
    if [ "$driver" -ge 580 ]; then
        echo cuda13
    elif [ "$driver" -ge 525 ]; then
        echo cuda12
    fi
}

require_emulator() {
    if ! command -v g++ >/dev/null; then
        echo "The CUDA emulator needs g++. On Debian or Ubuntu: sudo apt-get install g++" >&2
        exit 1
    fi
}
