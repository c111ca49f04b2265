#!/usr/bin/env bash
# Usage, as root: tools/check_fresh_debian.sh [OPTION...] [STEP...]
# Checks the last commit in minimal Debian 12 roots. It needs debootstrap, git and curl.
#
# The steps, by default all. In a root that has only git, make and a clone:
#   run      `make run` serves and answers
#   test     `make test` passes
#   package  `make package` works, once apt has the security suite, which holds clang 22
# In another root:
#   deb      the program's package installs without MPI, and serves
#   library  the example builds against the library's package, and answers
#
#   --mirror URL, --security-mirror URL   instead of those in this machine's apt sources
#   --base ROOT       copy this debootstrapped root instead of making one
#   --debs FOLDER     the packages to install, without the step `package`; by default build/
#   --ccache FOLDER   start with a copy of this compiler cache; set WERROR as when it was filled
#   --ctest ARGS      for ctest, such as '-R api'
#   --keep            leave the roots
set -euo pipefail

readonly TOY=/usr/share/halfbyte/tiny-glm
readonly QUESTION='Mia has 23 apples. She buys 14 more. How many apples does she have now?'
readonly CERTIFICATES='SSL_CERT_FILE SSL_CERT_DIR CURL_CA_BUNDLE REQUESTS_CA_BUNDLE PIP_CERT GIT_SSL_CAINFO'

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

host_mirror() {
    # shellcheck disable=SC2016  # apt fills it in
    apt-get indextargets --format '$(REPO_URI)' "Origin: Debian" "Codename: $1" | sed -n 1p
}

# enter ROOT SCRIPT. The mounts and processes live in namespaces of their own and end with them, so
# a root never holds a mount that this script could see, or delete through.
enter() {
    (exec_in "$@")
}

exec_in() {
    local name
    for name in $(compgen -e); do
        if [[ " $CERTIFICATES " == *" $name "* ]]; then
            export "$name=/opt/certificates/$name"
        elif [[ ! ${name^^} =~ ^(HF_.*|PIP_.*|.*_PROXY|JOBS|WERROR|LANG|LC_.*)$ ]]; then
            export -n "${name?}"
        fi
    done
    export PATH=/usr/sbin:/usr/bin HOME=/root DEBIAN_FRONTEND=noninteractive

    # pivot_root, since a test may not make a user namespace under chroot.
    # shellcheck disable=SC2016  # for the inner shell
    exec unshare --mount --propagation private --pid --fork --kill-child bash -euc '
        mount --bind "$1" "$1" && cd "$1"
        mount -t proc proc proc
        mount --rbind /sys sys
        mount --rbind /dev dev
        mount -t tmpfs tmpfs dev/shm
        pivot_root . mnt && cd / && umount --lazy /mnt
        bash -euo pipefail -c "$2"' enter "$@" </dev/null
}

# Gives a root this machine's ways to the network.
pass_on_settings() {
    local root=$1 name file
    mkdir -p "$root/opt/certificates"
    for name in $CERTIFICATES; do
        [[ ! -e ${!name:-} ]] || cp -rL "${!name}" "$root/opt/certificates/$name"
    done
    for file in /etc/{hosts,resolv.conf,pip.conf} /root/.config/pip/pip.conf /usr/local/share/ca-certificates; do
        [[ ! -e $file ]] || cp -rL --parents --remove-destination "$file" "$root"
    done
    apt-config dump | sed -n '/^Acquire::.*::Proxy/Ip' >"$root/etc/apt/apt.conf.d/90proxy"
}

make_root() {
    if [[ -z $base ]]; then
        base=$work/base
        mirror=${mirror:-$(host_mirror bookworm)}
        [[ -n $mirror ]] || fail "apt knows no mirror of Debian 12 here; give --mirror"
        unshare --mount --propagation private debootstrap --variant=minbase bookworm "$base" "$mirror"
    fi
    cp -a --one-file-system "$base" "$1"
    echo force-unsafe-io >"$1/etc/dpkg/dpkg.cfg.d/no-sync"  # the root need not outlive a crash
    pass_on_settings "$1"
}

need_clone() {
    [[ ! -e $builder ]] || return 0
    make_root "$builder"
    git clone --quiet --bare --no-local --single-branch "$source" "$builder/srv/halfbyte.git"
    if [[ -n $ccache ]]; then
        mkdir -p "$builder/root/.cache"
        cp -a "$ccache" "$builder/root/.cache/ccache"
    fi
    enter "$builder" 'apt-get -q update && apt-get -q install --yes --no-install-recommends git make
        git clone file:///srv/halfbyte.git /root/halfbyte'
}

# need_package NAME [OTHER...]
need_package() {
    [[ -e $user ]] || make_root "$user"
    cp "$debs/$1"_*.deb "$user/tmp"
    enter "$user" "apt-get -q update && apt-get -q install --yes /tmp/$1_*.deb ${*:2}"
}

# ask_server ROOT SCRIPT. Starts a server, and leaves its reply to the question in `reply`.
ask_server() {
    local log=$work/server.log url=''
    : >"$log"
    exec_in "$@" > >(tee "$log") 2>&1 &
    server=$!
    while [[ -z $url ]]; do
        kill -0 "$server" 2>/dev/null || fail "the server ended before it was ready"
        sleep 1
        url=$(sed -n 's/^Ready on \(.*\)\. Try.*/\1/p' "$log")
    done

    reply=$(curl --noproxy '*' --silent --show-error --fail-with-body --max-time 600 \
        "$url/v1/chat/completions" --header 'Content-Type: application/json' --data \
        "{\"messages\": [{\"role\": \"user\", \"content\": \"$QUESTION\"}], \"temperature\": 0, \"max_tokens\": 100}")
    echo "$reply"
    stop_server
}

stop_server() {
    if [[ -n $server ]]; then
        kill -KILL "$server" || true  # unshare takes no gentler signal
        wait "$server" || true
    fi 2>/dev/null
    server=''
}

step_run() {
    need_clone
    ask_server "$builder" 'cd ~/halfbyte && make run ARGS="--port 0"'
    [[ $reply =~ \"content\":\"[^\"] ]] || fail "the answer is empty"
}

step_test() {
    need_clone
    enter "$builder" "cd ~/halfbyte && make test ARGS=${ctest@Q}"
}

step_package() {
    need_clone
    security_mirror=${security_mirror:-$(host_mirror bookworm-security)}
    [[ -n $security_mirror ]] || fail "apt knows no bookworm-security here; give --security-mirror"
    echo "deb $security_mirror bookworm-security main" >>"$builder/etc/apt/sources.list"
    enter "$builder" 'cd ~/halfbyte && make package'
    debs=$builder/root/halfbyte/build
}

step_deb() {
    need_package halfbyte
    if compgen -G "$user/usr/lib/*/libmpi.so*"; then
        fail "the package brought MPI with it"
    fi
    ask_server "$user" "setpriv --reuid nobody --regid nogroup --clear-groups \
        halfbyte serve --model-path $TOY --port 0"
    [[ $reply == *'#### 37'* ]] || fail "the answer is wrong"
}

step_library() {
    [[ -e $user/usr/bin/halfbyte ]] || need_package halfbyte
    need_package libhalfbyte-dev --no-install-recommends g++ cmake make
    enter "$user" "cmake -S /usr/share/doc/halfbyte/examples -B /tmp/example
        cmake --build /tmp/example
        /tmp/example/ask $TOY '$QUESTION' | grep '#### 37'"
}

clean_up() {
    stop_server
    if [[ -n $keep ]]; then
        echo "The roots are in $work"
    else
        rm -rf --one-file-system "$work"
    fi
}

source=$(realpath "$(dirname "$0")/..")
mirror='' security_mirror='' base='' debs=$source/build ccache='' ctest='' keep='' server='' steps=()
while (($# > 0)); do
    case $1 in
        --mirror | --security-mirror | --base | --debs | --ccache | --ctest)
            name=${1#--}
            declare "${name//-/_}=${2?$1 needs a value}"
            shift
            ;;
        --keep) keep=yes ;;
        run | test | package | deb | library) steps+=("$1") ;;
        *) sed -n '2,/^set /s/^# \?//p' "$0" >&2 && exit 2 ;;
    esac
    shift
done
((${#steps[@]} > 0)) || steps=(run test package deb library)
((EUID == 0)) || fail "only root can make and enter a root"

work=$(mktemp -d --tmpdir halfbyte-fresh.XXXXXX)
builder=$work/builder user=$work/user
trap clean_up EXIT

for step in "${steps[@]}"; do
    printf '\n==== %s\n' "$step"
    started=$SECONDS
    "step_$step"
    printf '==== %s passed in %d s\n' "$step" $((SECONDS - started))
done
printf '\nPassed: %s\n' "${steps[*]}"
