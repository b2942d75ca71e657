#!/usr/bin/env bash
# Kills the given example-resp under load, and looks for every write that it acknowledged.
set -euo pipefail
command -v redis-cli >/dev/null || exit 77
program=$1
folder=$(mktemp -d)
trap 'kill -KILL $server 2>/dev/null || true; rm -r "$folder"' EXIT

start() {
  exec 3< <(exec "$program" 0 --loops "$1" --log "$folder/log")
  server=$!
  read -r -t 60 greeting <&3
  port=${greeting##*:}
}

for round in 1 2 3; do
  start "$round"
  for key in a b c d; do
    timeout 60 redis-cli -p "$port" -r 1000000 incr "$key$round" >"$folder/$key$round" 2>/dev/null &
  done
  for key in a b c d; do
    timeout 60 bash -c 'until [[ $(wc -l <"$0") -ge 20 ]]; do sleep 0.05; done' "$folder/$key$round"
  done
  kill -KILL "$server"
  wait || true
  printf '\x40\0\0\0torn' >>"$folder/log"
done

start 2
for file in "$folder"/[a-d][1-3]; do
  acknowledged=$(grep -E '^[0-9]+$' "$file" | tail -1)
  stored=$(redis-cli -p "$port" get "${file##*/}")
  ((stored == acknowledged || stored == acknowledged + 1)) || { echo "$file: $acknowledged, but $stored is stored"; exit 1; }
done
[[ $(grep -ao torn "$folder/log.cut" | wc -l) == 3 ]]
[[ $(timeout 60 "$program" 0 --log "$folder/log" 2>&1) == *"in use by another server" ]]
kill -TERM "$server"
[[ $(cat <&3) == Stopped ]]
wait "$server"

echo "somebody's notes" >"$folder/notes"
if "$program" 0 --log "$folder/notes"; then exit 1; fi
[[ $(cat "$folder/notes") == "somebody's notes" ]]
