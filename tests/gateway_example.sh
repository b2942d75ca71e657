#!/usr/bin/env bash
# Puts one example-gateway with TLS in front of another, and fetches through both with curl.
# Usage: gateway_example.sh EXAMPLE_GATEWAY CERTIFICATES
set -euo pipefail
command -v curl >/dev/null || exit 77
gateway=$1
certificates=$2
root=$(mktemp -d)
servers=()
trap 'kill "${servers[@]}"; wait "${servers[@]}"; rm -r "$root"' EXIT
mkdir "$root/proxy"
head -c 5000000 /dev/urandom >"$root/proxy/large"
echo small >"$root/proxy/small"

# Sets `port`.
start() {
  exec {output}< <(exec timeout --foreground 60 "$gateway" 0 "$@")
  servers+=("$!")
  read -r greeting <&"$output"
  port=${greeting##*:}
}
get() { curl -sS --noproxy '*' --max-time 30 --path-as-is --cacert "$certificates/ca.pem" "$@"; }

start --root "$root"
sites=("http://127.0.0.1:$port")
upstream=$port
start --root "$root/proxy" --upstream "$upstream"
sites+=("http://127.0.0.1:$port")
start --root "$root/proxy" --upstream "$upstream" --certificate "$certificates/server.pem"
sites+=("https://127.0.0.1:$port")

for site in "${sites[@]}"; do
  get "$site"/proxy/{large,small,large} | cmp - <(cat "$root"/proxy/{large,small,large})
  [[ $(get -w '%{http_code} ' "$site"/{health,absent,proxy/absent,../etc/passwd}) == '200 404 404 400 ' ]]
done
