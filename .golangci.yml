version: "2"

linters:
  default: standard
  enable:
    - bidichk
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - gochecknoinits
    - intrange
    - nilnesserr
    - nolintlint
    - reassign
    - revive
    - rowserrcheck
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    nolintlint:
      require-explanation: true
      require-specific: true
    revive:
      rules:
        - name: error-return
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: var-naming
    # Imports point one way: cmd, repl, flowdsl, runtime, connectors, internal.
    depguard:
      rules:
        flowdsl:
          files: ["${base-path}/flowdsl/**", "!$test"]
          deny:
            - { pkg: tap/repl, desc: the language does not know the shell }
        runtime:
          files: ["${base-path}/runtime/**", "!$test"]
          list-mode: lax
          allow: [tap/connectors/rowtext, tap/connectors/singer/protocol]
          deny:
            - { pkg: tap/repl, desc: the runtime does not know the shell }
            - { pkg: tap/flowdsl, desc: "the runtime takes a graph, not a script" }
            - { pkg: tap/connectors/, desc: "the runtime uses only the contract, and cmd wires in the drivers" }
        engine:
          files: ["${base-path}/runtime/engine/**", "!$test"]
          deny:
            - { pkg: os/exec, desc: the engine knows nothing of processes }
            - { pkg: tap/runtime/control, desc: the engine knows nothing of processes }
            - { pkg: tap/runtime/home, desc: "the engine is given its graph, connections and store" }
        ingest:
          files: ["${base-path}/runtime/ingest/**", "!$test"]
          deny:
            - { pkg: tap/runtime/deliver, desc: "changes go one way, through the dataflow" }
        deliver:
          files: ["${base-path}/runtime/deliver/**", "!$test"]
          deny:
            - { pkg: tap/runtime/ingest, desc: "changes go one way, through the dataflow" }
        operators:
          files: ["${base-path}/runtime/dataflow/**", "${base-path}/runtime/node/**", "!$test"]
          deny:
            - { pkg: tap/runtime/deadletter, desc: an operator rejects a change by its Err }
            - { pkg: tap/runtime/deliver, desc: an operator knows only its inputs and its state }
            - { pkg: tap/runtime/engine, desc: an operator knows only its inputs and its state }
            - { pkg: tap/runtime/ingest, desc: an operator knows only its inputs and its state }
        control:
          files: ["${base-path}/runtime/control/*.go", "${base-path}/flowdsl/**", "!$test"]
          deny:
            - { pkg: tap/runtime/control/local, desc: commands use only the interface of a back end }
            - { pkg: tap/runtime/cluster, desc: commands use only the interface of a back end }
        connectors:
          files: ["${base-path}/connectors/**", "!$test"]
          list-mode: lax
          allow: [tap/connectors/connectortest, tap/connectors/internal, tap/connectors/mysql/internal, tap/connectors/postgres/internal, tap/connectors/singer/protocol]
          deny:
            - { pkg: tap/connectors/, desc: no connector imports a sibling }
            - { pkg: tap/runtime, desc: connectors are the bottom layer }
            - { pkg: tap/flowdsl, desc: connectors are the bottom layer }
            - { pkg: tap/repl, desc: connectors are the bottom layer }
        leaves:
          files: ["${base-path}/internal/**", "!$test"]
          list-mode: lax
          allow: [tap/internal/]
          deny:
            - { pkg: tap/, desc: internal holds only leaves }
        prompt:
          files: ["$all", "!${base-path}/repl/terminal/**"]
          deny:
            - { pkg: github.com/c-bata/go-prompt, desc: only repl/terminal imports go-prompt }
        temporal:
          files: ["$all", "!${base-path}/runtime/cluster/**"]
          deny:
            - { pkg: go.temporal.io, desc: only runtime/cluster imports Temporal }
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [tap]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
