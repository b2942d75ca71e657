#!/usr/bin/env bash
# Has the given example-resp-sim find the given bug, and then replay it from its seed.
status=0
found=$("$1" --bug "$2" --seeds 1000) || status=$?
echo "$found"
[[ $status == 1 && $found == *"was lost"* && $("$1" --bug "$2" --seed "${found##* }") == "$found" ]]
