#!/usr/bin/env bash
# Twelve clients each set 30 MB at once in the given example-resp, which is more than a File queues.
# Every value must be there after Ctrl-C and a restart. It exits 77 if redis-cli is not installed.
set -euo pipefail
command -v redis-cli >/dev/null || exit 77
folder=$(mktemp -d)
trap 'kill $server 2>/dev/null || true; rm -rf "$folder"' EXIT

start() {
  exec 3< <(exec timeout --foreground -s KILL 200 "$1" 0 --log "$folder/log")
  server=$!
  read -r greeting <&3
  port=${greeting##*:}
}

start "$1"
clients=()
for key in {1..12}; do
  head -c 30000000 /dev/zero | timeout 150 redis-cli -p "$port" -x set "$key" >"$folder/$key" &
  clients+=($!)
done
wait "${clients[@]}"
for key in {1..12}; do [[ $(<"$folder/$key") == OK ]]; done
kill -INT $server
wait $server

start "$1"
[[ $(timeout 60 redis-cli -p "$port" del {1..12}) == 12 ]]
