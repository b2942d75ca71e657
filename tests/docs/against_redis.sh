#!/usr/bin/env bash
# Runs the manual's hiredis program against a real Redis on loopback, and then without one.
# Usage: against_redis.sh PROGRAM
set -euo pipefail
command -v redis-server >/dev/null || exit 77
folder=$(mktemp -d)
trap 'kill $(jobs -p) 2>/dev/null || true; wait; rm -r "$folder"' EXIT

# Redis cannot pick a port, and ends at once if the one that it is given is taken.
for _ in {1..20}; do
  port=$((20000 + RANDOM % 10000))
  timeout 120 redis-server --bind 127.0.0.1 --port $port --dir "$folder" --save '' >"$folder/log" &
  server=$!
  while kill -0 $server 2>/dev/null && ! grep -qs 'Ready to accept' "$folder/log"; do sleep 0.05; done
  grep -q 'Ready to accept' "$folder/log" && break
done

[[ $("$1" $port) == "1 visits" && $("$1" $port) == "2 visits" ]]
redis-cli -p $port set visits many >/dev/null
[[ $("$1" $port 2>&1) == *"not an integer"* ]]
kill $server
wait $server || true
[[ $("$1" $port 2>&1) == *"Connection refused"* ]]
