#!/usr/bin/env bash
# Sends two pipelined requests to the given example-http, stops it, and prints all that it said.
set -euo pipefail
# Without --foreground, timeout passes a signal on twice, and the second ends the server.
exec 3< <(exec timeout --foreground 60 "$1" 0 2>&1)
server=$!
read -r greeting <&3
port=${greeting##*:}
exec 4<>"/dev/tcp/127.0.0.1/${port%/}"
printf 'GET / HTTP/1.1\r\n\r\nGET / HTTP/1.1\r\nConnection: close\r\n\r\n' >&4
cat <&4
kill "$server"
cat <&3
