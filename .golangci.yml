version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - gocritic
    - intrange
    - misspell
    - nolintlint
    - revive
    - rowserrcheck
    - unconvert
    - usestdlibvars
    - wastedassign
  settings:
    gocritic:
      disabled-checks: [ifElseChain] # a chain can scope a variable to each condition, and a switch cannot
    staticcheck:
      checks: [all, -QF1008] # naming an embedded field can make a line clearer
    revive:
      rules:
        - name: exported
          arguments: [disableStutteringCheck]
        - name: package-comments
        - name: context-as-argument
          arguments:
            - allowTypesBefore: "*testing.T,testing.TB"
        - name: error-strings
        - name: receiver-naming
        - name: var-naming
  exclusions:
    presets: [std-error-handling]
    rules:
      # Inside the module, a method that implements an interface has its contract there.
      - path: (^|/)internal/
        text: exported method .* should have comment

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
