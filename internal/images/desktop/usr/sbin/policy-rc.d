#!/bin/sh
# A package may start its service, except in a builder VM.
[ -d /run/systemd/system ] || exit 101
