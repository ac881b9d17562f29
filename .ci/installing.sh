# What the checks that install their own tools share. They may run side by side.
export CI=true # a test that skips fails
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

install() {
    local apt=(flock "${TMPDIR:-/tmp}/netkiln-apt.lock" env DEBIAN_FRONTEND=noninteractive apt-get -qq)
    [ "$(id -u)" = 0 ] || apt=(sudo "${apt[@]}")
    dpkg --status "$@" >/dev/null 2>&1 && return
    "${apt[@]}" update
    "${apt[@]}" install --yes --no-install-recommends "$@" >/dev/null
}

# Unlike pip, it can choose the oldest versions, and follows a dependency's conditions for another system.
python3 -m pip install -qq --target "$scratch/uv" uv
uv() { "$scratch/uv/bin/uv" --quiet --system-certs "$@"; }
