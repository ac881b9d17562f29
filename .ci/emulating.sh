# What check-windows and check-arm share. They may run side by side.
export CI=true # a test that skips fails
unset PYTHONPATH CC
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# The tests that compile and run C.
cases=(-m "not slow" tests/engine/test_{cases,fast_convolutions,attention_kernel}.py)
chosen="cpu or same_bits or place_in_the_batch or gradients_agree or kernel_agrees"

install() {
    local apt=(flock "${TMPDIR:-/tmp}/netkiln-apt.lock" env DEBIAN_FRONTEND=noninteractive apt-get -qq)
    [ "$(id -u)" = 0 ] || apt=(sudo "${apt[@]}")
    dpkg --status "$@" >/dev/null 2>&1 && return
    "${apt[@]}" update
    "${apt[@]}" install --yes --no-install-recommends "$@" >/dev/null
}

# Unlike pip, it follows a dependency's conditions for the system that it installs for.
python3 -m pip install --quiet --target "$scratch/uv" uv
uv() { "$scratch/uv/bin/uv" --quiet "$@"; }
