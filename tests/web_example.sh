#!/usr/bin/env bash
# Tries example-web with curl and with Python's websockets.
# Usage: web_example.sh EXAMPLE_WEB CERTIFICATES
set -euo pipefail
command -v curl >/dev/null && /usr/bin/python3 -c 'import websockets' || exit 77
web=$1
certificates=$2
top=$(mktemp -d)
log=$top/log
trap 'kill $(jobs -p) 2>/dev/null || true; wait; cat "$log"; rm -r "$top"' EXIT
trap 'echo "Line $LINENO failed"' ERR
mkdir "$top/root" "$top/root-private"
head -c 30000000 /dev/urandom >"$top/root/large"
echo home >"$top/root/index.html"
echo spaced >"$top/root/a b"
echo secret >"$top/root-private/secret"
ln -s ../root-private "$top/root/outside"
ln -s index.html "$top/root/inside"
mkfifo "$top/root/pipe"

until_true() {
  for _ in {1..600}; do "$@" && return; sleep 0.05; done
  return 1
}
logged() { (($(grep -c "$2" "$log") >= $1)); }
# Sets `server` and `address`.
start() {
  : >"$log"
  timeout --foreground 120 "$web" 0 "$top/root" "$@" >>"$log" 2>&1 &
  server=$!
  until_true logged 1 Listening
  address=$(sed -n 's/^Listening on //p' "$log")
}
get() { curl -sS --noproxy '*' --max-time 60 --path-as-is --cacert "$certificates/ca.pem" "$@"; }
status() { get -o /dev/null -w '%{http_code}' "$@"; }

start
site=http://$address
[[ $(get "$site/" "$site/a%20b?x=1" "$site/inside") == $'home\nspaced\nhome' ]]
get "$site/large" | cmp - "$top/root/large"
[[ $(get -I "$site/large" "$site/") == *"Content-Length: 30000000"*text/html* ]]
for target in absent pipe outside/secret ../root-private/secret %2e%2e/root-private/secret \
  "$top/root-private/secret" ../root/index.html index.html%00 %zz; do
  [[ $(status "$site/$target") == 404 ]]
done
[[ $(status --data a=1 "$site/") == 405 && $(status -X 'NO GOOD' "$site/") == 400 ]]
grep -q '^\[0\.1\] GET /inside 200$' "$log"
kill "$server"
wait "$server"

cp "$certificates/expired.pem" "$top/live.pem"
start --loops 2 --certificate "$top/live.pem"
site=https://$address
[[ $(status "$site/" 2>&1 || true) == *expired* ]]
cp "$certificates/server.pem" "$top/next.pem"
mv "$top/next.pem" "$top/live.pem"
until_true logged 2 Reloaded
echo damaged >"$top/live.pem"
until_true logged 2 'Kept the old'
[[ $(get "$site/metrics?x") == *'loop="0"'*'loop="1"'* ]]

# SIGTERM comes during a download, which still arrives whole, and with a connection that is silent.
exec {silent}<>"/dev/tcp/${address/://}"
get "$site/large" | { until_true logged 2 'WebSocket closed'; cmp - "$top/root/large"; } &
download=$!
until_true logged 1 'GET /large'
/usr/bin/python3 "$(dirname "$0")/websocket_client.py" "wss://$address/echo" "$certificates/ca.pem" "$server"
wait "$download"
wait "$server"
exec {silent}>&-
if logged 1 'cut off'; then exit 1; fi
