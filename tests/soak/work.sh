#!/usr/bin/env bash
# work.sh ROLE: repeats one kind of work on the daemon until the file `stop` appears, then prints
# how often. The first wrong byte, failure or missed deadline ends it, and makes `stop`.
# Each line of `items` is a CID, and the file with that content, which both Kubos hold.
set -Eeuo pipefail
role=$1
trap 'echo "$role: line $LINENO: $BASH_COMMAND: exit $? with ${cid:-}" >&2' ERR
trap 'touch stop; [ -z "${beside:-}" ] || kill "$beside"' EXIT
mapfile -t items <items
RANDOM=${#role}

blockfetch() { timeout 60 blockfetch "$@"; }
ipfs() { IPFS_TELEMETRY=off IPFS_PATH=$kubo timeout 60 "$KUBO" "$@"; }
fetch() { curl --silent --show-error --fail --noproxy '*' --max-time 60 "$@"; }

pick() {
    read -r cid file <<<"${items[RANDOM % ${#items[@]}]}"
    offset=$(((RANDOM * 32768 + RANDOM) % $(stat -c %s "$file")))
    length=$((1 + RANDOM * 20))
}
range() { dd if="$file" iflag=skip_bytes,count_bytes skip=$offset count=$length bs=1M status=none; }
# A reader that leaves early may fail; the daemon must not.
abandon() { "$@" 2>/dev/null | head -c $length >/dev/null || true; }

fresh() { head -c $((1 + RANDOM * 128)) /dev/urandom >"$role.data"; }
put_fresh() {
    fresh
    cid=$(blockfetch put "$role.data" --chunker size-$((1024 << RANDOM % 11)) "$@")
}
unpin() { blockfetch pin rm "$cid" >/dev/null; }

# get_elsewhere NAME ADDRESS [OPTION...]: a new node fetches the fresh file.
get_elsewhere() {
    rm -rf "$1" "$1.out"
    blockfetch --repo "$1" get "$cid" -o "$1.out" --quic true --peer "${@:2}" >/dev/null
    cmp "$role.data" "$1.out"
}

# A process that runs beside the role's rounds, until stop_beside or the end.
start_beside() {
    setpriv --pdeathsig KILL "$@" >"$role.log" 2>&1 &
    beside=$!
}
stop_beside() {
    kill "$beside"
    wait "$beside"
    beside=
}
await() { timeout 60 sh -c "until $1; do sleep 0.1; done"; }

get() {
    rm -rf copy
    case $((RANDOM % 5)) in
    0) blockfetch get "$TREE" -o copy >/dev/null; diff -r tree copy ;;
    1) blockfetch cat "$cid" --offset $offset --length $length | cmp - <(range) ;;
    2) abandon blockfetch cat "$cid" ;;
    3) blockfetch cat "$cid" --no-store | cmp - "$file" ;;
    4) blockfetch get "$cid" -o copy >/dev/null; cmp "$file" copy ;;
    esac
}

gateway() {
    local url=$GATEWAY/ipfs
    case $((RANDOM % 4)) in
    0) fetch "$url/$cid" | cmp - "$file" ;;
    1) fetch --range $offset-$((offset + length - 1)) "$url/$cid" | cmp - <(range) ;;
    2) abandon fetch "$url/$cid?format=car" ;;
    3) rm -rf untarred; mkdir untarred
       fetch "$url/$TREE?format=tar" | tar -x -C untarred; diff -r tree "untarred/$TREE" ;;
    esac
}

pin() {
    if ((RANDOM % 2)); then
        blockfetch pin add "$cid" --name soak
    else
        blockfetch jobs wait "$(blockfetch pin add "$cid" --name soak --background)"
    fi >/dev/null
    ((RANDOM % 8)) || blockfetch gc >/dev/null
    blockfetch cat "$cid" --offline | cmp - "$file"
    blockfetch pin rm soak >/dev/null
}

put() {
    put_fresh
    blockfetch cat "$cid" --offline | cmp - put.data
    unpin
}

api() {
    call() { fetch --unix-socket api -X POST "http://localhost/api/v0/$1" "${@:2}"; }
    call "cat?arg=$cid&offset=$offset&length=$length" | cmp - <(range)
    abandon call "get?arg=$TREE"
    fresh
    cid=$(call add -F f=@api.data | sed 's/.*"Hash":"\([^"]*\).*/\1/')
    call "cat?arg=$cid" | cmp - api.data
    call "pin/rm?arg=$cid" >/dev/null
}

mounted() {
    [ -w /dev/fuse ] || return 0
    mkdir -p mount
    start_beside blockfetch mount "$TREE" mount
    await 'test -d mount/inner'
    diff -r tree mount
    stop_beside
}

# The file changes under a reader, who gets the old bytes or a failure.
references() {
    put_fresh --nocopy
    cp references.data references.old
    get_elsewhere references "$ADDRESS"
    blockfetch cat "$cid" --offline >references.read 2>/dev/null &
    dd if=/dev/urandom of=references.data bs=$length count=1 conv=notrunc status=none
    if wait $!; then
        cmp references.old references.read
    else
        cmp -n "$(stat -c %s references.read)" references.old references.read
    fi
    unpin
}

swarm() {
    local members=() member
    put_fresh
    for member in 1 2 3; do
        get_elsewhere "member$member" "$ADDRESS" --swarm &
        members+=($!)
    done
    for member in "${members[@]}"; do wait "$member"; done
    unpin
}

follower() {
    put_fresh
    name=$(blockfetch name publish "$cid" 2>/dev/null)
    [ -n "${beside:-}" ] ||
        start_beside blockfetch --repo follower get "$name" --follow --peer "$ADDRESS" -o followed
    await 'cmp -s follower.data followed'
    unpin
}

# By QUIC and WebSocket, and from a daemon that has ours as its relay.
transports() {
    put_fresh
    get_elsewhere transports "$(blockfetch id | grep -m 1 quic)"
    get_elsewhere transports "$(blockfetch id | grep -m 1 /ws/)"
    unpin
    rm -rf home
    cid=$(blockfetch --repo home put transports.data)
    start_beside blockfetch --repo home daemon --listen /ip4/127.0.0.1/tcp/0 --relay "$ADDRESS"
    await 'blockfetch --repo home status --wait | grep -q p2p-circuit'
    get_elsewhere transports "$(blockfetch --repo home id | grep -m 1 p2p-circuit)"
    stop_beside
}

flapping() {
    local port=${ADDRESS#*/tcp/}
    [ -n "${beside:-}" ] || start_beside "$(dirname "$0")/flapping_link.py" "${port%%/*}"
    await 'test -s flapping.log'
    put_fresh
    get_elsewhere flapping "/ip4/127.0.0.1/tcp/$(head -n 1 flapping.log)/${port#*/}"
    unpin
}

# The Kubos take turns to die, so one is always there. Each fetches something when it arrives.
declare -A pids
kubos() {
    local kubo=kubo$((rounds % 2)) signals=(KILL TERM)
    if [ -n "${pids[$kubo]:-}" ]; then
        kill -${signals[RANDOM % 2]} "${pids[$kubo]}"
        wait "${pids[$kubo]}" 2>/dev/null || true
    fi
    rm -f $kubo/api $kubo.log
    IPFS_TELEMETRY=off IPFS_PATH=$kubo setpriv --pdeathsig KILL "$KUBO" daemon >$kubo.log 2>&1 &
    pids[$kubo]=$!
    await "grep -qs 'Daemon is ready' $kubo.log"
    ipfs swarm connect "$ADDRESS" >/dev/null
    touch kubo-is-ready
    put_fresh
    ipfs cat "$cid" | cmp - kubos.data
    unpin
    ((rounds % 7 < 6)) || ipfs repo gc >/dev/null
}

pause=0.5
[ "$role" != kubos ] || pause=$KUBO_PAUSE
rounds=0
until [ $rounds -gt 0 ] && [ -e stop ]; do
    pick
    "$role"
    rounds=$((rounds + 1))
    sleep "$pause"
done
echo $rounds
# The others may still need a Kubo.
while [ "$role" = kubos ] && [ ! -e others-have-ended ]; do sleep 0.1; done
