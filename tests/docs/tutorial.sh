#!/usr/bin/env bash
# Follows the tutorial with its program: requests, bad input, the stall, the stop, and a stress test.
# Usage: tutorial.sh PROGRAM
set -euo pipefail
directory=$(mktemp -d)
trap 'kill $(jobs -p) 2>/dev/null || true; wait; rm -r "$directory"' EXIT

"$1" serve 0 >"$directory/output" 2>"$directory/errors" &
service=$!
while kill -0 $service && ! grep -qs Listening "$directory/output"; do sleep 0.05; done
port=$(grep -o '[0-9]*$' "$directory/output")
ask() (exec 3<>"/dev/tcp/127.0.0.1/$port"; echo "$1" >&3; head -1 <&3)

[[ $(ask 91) == 7 ]]
[[ $(ask ninety) == "" ]]
[[ $(ask 10000000000000061) == 10000000000000061 ]]
exec 4<>"/dev/tcp/127.0.0.1/$port"  # An idle client does not delay the stop.
kill $service
wait $service
grep 'stalled for' "$directory/errors"
"$1" stress --duration 20ms | grep 'workload factors'
