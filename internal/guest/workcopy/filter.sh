# git runs this in place of each filter of the host: sh filter.sh MODE PATH.
own=${0%/*}
if [ "$1" = watch ]; then
	# Record what git writes over a file with the host's uncommitted edits.
	[ .git/sandbox -ef "$own" ] || exec cat
	exec tee "$own/checkouts/$(printf %s "$2" | git hash-object --stdin)"
fi
input=$(mktemp) || exit
trap 'rm -f "$input"' EXIT
cat >"$input" && id=$(git hash-object --no-filters "$input") || exit
# Only files that the host has sent can be converted. Others pass through.
if [ "$1" = clean ] && [ -f "$own/stored/$id" ]; then
	read -r id <"$own/stored/$id"
	git cat-file blob "$id" 2>/dev/null || cat "$input"
elif [ "$1" = smudge ] && [ -f "$own/working/$id" ]; then
	cat "$own/working/$id"
else
	cat "$input"
fi
