version: "2"

run:
  tests: true

linters:
  default: standard
  enable:
    - bodyclose
    - errorlint
    - gocritic
    - gosec
    - misspell
    - nilerr
    - revive
    - unconvert
    - unparam
  exclusions:
    rules:
      # Tests, the lab and the demo run programs and read files that they name themselves,
      # and draw seeded random numbers.
      - path: (_test\.go$|^test/)
        linters: [gosec]
        text: "^G(115|204|301|302|304|306|404|702|703):"
      # A test's helper may take a parameter that its callers happen to agree on.
      - path: _test\.go$
        linters: [unparam]

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
