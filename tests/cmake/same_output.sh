#!/bin/sh
# same_output.sh FIRST SECOND ARGUMENT: both programs succeed and print the same, which is not nothing.
set -e
first=$("$1" "$3")
second=$("$2" "$3")
[ -n "$first" ] && [ "$first" = "$second" ] && exit 0
printf '%s:\n%s\n%s:\n%s\n' "$1" "$first" "$2" "$second"
exit 1
