# Builds a small site. Every recipe runs in the project's sandbox, so the host
# needs only make and sandbox. `make -j` is safe.

SHELL       := sandbox
.SHELLFLAGS := exec --no-tty -- sh -euc
.DELETE_ON_ERROR:
.PHONY: all test clean up down

PAGES := $(patsubst pages/%.txt,build/%.html,$(wildcard pages/*.txt))

all: test $(PAGES)

# Sources reach the sandbox before each recipe. Results must come back for make
# to see their times, so build/ is a live folder, which the sandbox has at /build.
build/%.html: pages/%.txt render.py | up
	python3 render.py <$< >/$@

test: | up
	python3 -B -m doctest render.py

clean: | up
	rm -f /build/*

# These two run on the host.
up down: SHELL       := /bin/sh
up down: .SHELLFLAGS := -ec

up:
	@mkdir -p build && sandbox up --volume build:/build

down:
	sandbox down
