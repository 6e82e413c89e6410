# What systemd has started lacks the variables that `sandbox exec` would give it.
if [ -n "${INVOCATION_ID-}" ] && [ -r /run/sandbox/environment ]; then
	set -a
	. /run/sandbox/environment
	set +a
fi
