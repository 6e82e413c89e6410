# test/release.sh checks this file, and tries what it builds.
version: 2
project_name: sandbox

before:
  hooks:
    - rm -rf bin/share
    - go run ./docs/generate -share bin/share

builds:
  - main: ./cmd/sandbox
    env: [CGO_ENABLED=0]
    goos: [linux]
    goarch: [amd64, arm64]
    # With -buildvcs, Go stamps the version itself, from the tag.
    flags: [-trimpath, -buildvcs=true]
    ldflags: [-s -w]
    mod_timestamp: "{{ .CommitTimestamp }}"
    hooks:
      post: >-
        go run ./cmd/container-image "{{ .Path }}" {{ .Arch }} sandbox:{{ .Version }}
        dist/sandbox_{{ .Version }}_linux_{{ .Arch }}.image.tar

archives:
  - formats: [tar.gz]
    files:
      - LICENSE
      - README.md
      - docs/*.md
      - docs/*.png
      - examples
      - { src: bin/share, dst: share }

nfpms:
  - formats: [deb, rpm]
    maintainer: The sandbox authors
    homepage: https://github.com/sandbox/sandbox
    license: Apache-2.0
    section: devel
    description: |-
      disposable computer for a coding agent
      Boots a Firecracker microVM without root, keeps secrets outside it, and
      keeps the agent's memory in git.
    recommends: [ca-certificates]
    contents:
      - { src: bin/share/man/man1/*, dst: /usr/share/man/man1/ }
      - { src: bin/share/bash-completion/completions/sandbox, dst: /usr/share/bash-completion/completions/ }
      - { src: bin/share/fish/vendor_completions.d/sandbox.fish, dst: /usr/share/fish/vendor_completions.d/ }
      - { src: bin/share/zsh/site-functions/_sandbox, dst: /usr/share/zsh/vendor-completions/, packager: deb }
      - { src: bin/share/zsh/site-functions/_sandbox, dst: /usr/share/zsh/site-functions/, packager: rpm }
      - { src: docs/*.md, dst: /usr/share/doc/sandbox/docs/ }
      - { src: docs/*.png, dst: /usr/share/doc/sandbox/docs/ }
      - { src: examples, dst: /usr/share/doc/sandbox/examples, type: tree }
      - { src: README.md, dst: /usr/share/doc/sandbox/ }
      - { src: LICENSE, dst: /usr/share/doc/sandbox/copyright, packager: deb }
      - { src: LICENSE, dst: /usr/share/licenses/sandbox/LICENSE, type: license, packager: rpm }

checksum:
  name_template: checksums.txt
  extra_files: [glob: dist/*.image.tar]

release:
  github: { owner: sandbox, name: sandbox }
  extra_files: [glob: dist/*.image.tar]
