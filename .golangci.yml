version: "2"
run:
  build-tags: [slow]
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - forbidigo
    - gocritic
    - misspell
    - modernize
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
  settings:
    # The direction of imports: see docs/architecture.md.
    depguard:
      rules:
        guest:
          files: ["**/internal/**", "!**/internal/guest/**", "!$test"]
          deny:
            - {pkg: "github.com/sandbox/sandbox/internal/guest", desc: "only a guest runs this code"}
        fronts:
          files: ["**/internal/**", "!**/internal/cli/**", "!**/internal/mcp/**", "!**/internal/e2b/**", "!$test"]
          deny:
            - {pkg: "github.com/sandbox/sandbox/internal/cli", desc: "only a front may import this"}
            - {pkg: "github.com/sandbox/sandbox/internal/mcp", desc: "only a front may import this"}
            - {pkg: "github.com/sandbox/sandbox/internal/e2b", desc: "only a front may import this"}
            - {pkg: "github.com/sandbox/sandbox/internal/sandbox", desc: "only a front may import this"}
        supervisor:
          files: ["**/internal/**", "!$test"]
          deny:
            - {pkg: "github.com/sandbox/sandbox/internal/supervisor", desc: "only main starts a supervisor"}
        boot:
          files: ["**/internal/**", "!**/internal/sandbox/**", "!**/internal/supervisor/**", "!$test"]
          deny:
            - {pkg: "github.com/sandbox/sandbox/internal/boot", desc: "only sandbox and supervisor start VMs"}
        control:
          files: ["**/internal/**", "!**/internal/cli/**", "!**/internal/mcp/**", "!**/internal/e2b/**", "!**/internal/sandbox/**", "!**/internal/supervisor/**", "!**/internal/boot/**", "!$test"]
          deny:
            - {pkg: "github.com/sandbox/sandbox/internal/control", desc: "imports run from the fronts down"}
        state:
          files: ["**/internal/**", "!**/internal/cli/**", "!**/internal/mcp/**", "!**/internal/e2b/**", "!**/internal/sandbox/**", "!**/internal/supervisor/**", "!**/internal/boot/**", "!**/internal/control/**", "!$test"]
          deny:
            - {pkg: "github.com/sandbox/sandbox/internal/state", desc: "a feature is handed its paths"}
        config:
          files: ["**/internal/config/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/sandbox/sandbox/internal/spec
            - github.com/sandbox/sandbox/internal/policy
            - github.com/sandbox/sandbox/internal/devcontainer
            - github.com/sandbox/sandbox/internal/projects
            - github.com/sandbox/sandbox/internal/durable
            - github.com/sandbox/sandbox/internal/errcode
            - github.com/sandbox/sandbox/internal/hint
            - github.com/sandbox/sandbox/internal/suggest
          deny:
            - {pkg: "github.com/sandbox/sandbox/internal/", desc: "this package imports no feature"}
        spec:
          files: ["**/internal/spec/**", "**/internal/policy/**", "!$test"]
          list-mode: lax
          allow:
            - github.com/sandbox/sandbox/internal/policy
            - github.com/sandbox/sandbox/internal/hint
          deny:
            - {pkg: "github.com/sandbox/sandbox/internal/", desc: "this package imports no feature"}
    forbidigo:
      forbid:
        - pattern: ^(os\.(Getenv|LookupEnv|Environ|Getwd|UserHomeDir)|filepath\.Abs|exec\.LookPath|config\.ProcessEnv)$
          msg: take the caller's config.Env instead
    misspell:
      ignore-rules: [colour, behaviour]
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
    rules:
      # Fronts, mains and tests may read the environment of their own process.
      - linters: [forbidigo]
        path: ^(cmd|test|docs)/|^internal/(cli|ui|guest|memory/memorytest)/|^internal/config/env\.go$|_test\.go$
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
