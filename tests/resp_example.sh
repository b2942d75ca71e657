#!/usr/bin/env bash
# Tries the given example-resp with Redis's own clients. It exits 77 if they are not installed.
set -euo pipefail
command -v redis-cli >/dev/null || exit 77
exec 3< <(exec timeout --foreground -s KILL 200 "$1" 0 --loops 3)
server=$!
trap 'kill $server' EXIT
read -r greeting <&3
port=${greeting##*:}

expect() {
  local wanted=$1 got
  shift
  got=$(timeout 60 redis-cli -p "$port" "$@")
  [[ $got == $wanted ]] || { echo "$*: wanted '$wanted', got '$got'"; exit 1; }
}

expect PONG ping
expect "a b" echo "a b"
for key in a b c d e f; do expect OK set $key "of $key"; done
for key in a b c d e f; do expect "of $key" get $key; done
expect 4 del a b c d nothing
expect "" get a
expect "ERR value is not an integer*" incr e
expect 1 expire e 0
expect 0 expire e 10
expect 1 expire f 1
expect "ERR unknown command 'flushall'*" flushall
expect "ERR wrong number of arguments*" get

timeout 100 redis-benchmark -p "$port" -c 10 -n 2000 -P 8 -t ping,set,get,incr -q >/dev/null 2>&1
expect 2000 get counter:__rand_int__

# One subscriber reads, and one never does and is dropped.
exec 4<>"/dev/tcp/127.0.0.1/$port" 5<>"/dev/tcp/127.0.0.1/$port"
printf 'SUBSCRIBE news\r\n' >&4
printf 'SUBSCRIBE flood\r\n' >&5
for _ in 1 2 3 4 5 6; do read -r <&4 && read -r <&5; done
expect 1 publish news hello
for _ in 1 2 3 4 5 6 7; do read -r last <&4; done
[[ $last == $'hello\r' ]]
head -c 1000000 /dev/zero | timeout 100 redis-cli -p "$port" -r 30 -x publish flood >/dev/null
expect 0 publish flood more

printf '*1\r\n$999999999999\r\n' >&4
[[ $(cat <&4) == "-ERR Protocol error"* ]]
sleep 1
expect "" get f
