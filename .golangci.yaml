version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  exclusions:
    presets: [std-error-handling, comments]
  settings:
    depguard:
      rules:
        core:
          files: ["**/core/**", "!$test"]
          deny:
            - { pkg: github.com/indoubt/indoubt/adapters, desc: core declares ports; adapters implement them }
            - { pkg: github.com/indoubt/indoubt/tui, desc: core knows nothing of the screen }
            - { pkg: charm.land, desc: core knows nothing of the screen }
            - { pkg: database/sql, desc: drivers belong in adapters }
            - { pkg: net/http, desc: drivers belong in adapters }
            - { pkg: github.com/jackc, desc: drivers belong in adapters }
            - { pkg: modernc.org, desc: drivers belong in adapters }
            - { pkg: github.com/ethereum, desc: drivers belong in adapters }
        rules:
          files: ["**/core/job/**", "**/core/query/**", "!$test"]
          deny:
            - { pkg: context, desc: state rules and filters are pure }
            - { pkg: github.com/indoubt/indoubt/core/port, desc: state rules and filters are pure }
        tui:
          files: ["**/tui/**", "!$test"]
          deny:
            - { pkg: github.com/indoubt/indoubt/adapters, desc: the screen sees queues and targets only through core/console }
        adapters:
          files: ["**/adapters/**", "!$test"]
          deny:
            - { pkg: github.com/indoubt/indoubt/tui, desc: cmd hands a screen to whatever serves one }
        product:
          files: ["!$test", "!**/adapters/sandbox/**", "!**/adapters/adaptertest/**", "!**/cmd/indoubt-demo/**", "!**/cmd/internal/demo/**", "!**/cmd/internal/torture/**", "!**/cmd/bench/**"]
          deny:
            - { pkg: github.com/indoubt/indoubt/adapters/sandbox, desc: the product never imports the sandbox }
            - { pkg: github.com/indoubt/indoubt/adapters/adaptertest, desc: test helpers stay out of the product }

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/indoubt/indoubt]
