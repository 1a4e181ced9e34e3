version: "2"
run:
  build-tags: [flaky, browser]
linters:
  default: standard
  enable: [depguard, errorlint, misspell, nolintlint, revive, unconvert]
  settings:
    errcheck:
      exclude-functions:
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
    revive:
      rules:
        - name: exported
        - name: package-comments
        - name: context-as-argument
          arguments: [{ allowTypesBefore: "*testing.T,testing.TB" }]
        - name: unused-parameter
    staticcheck:
      # Messages may begin with the name of a field.
      checks: [all, -ST1005, -QF1001, -QF1008]
      dot-import-whitelist: [github.com/onsi/gomega, github.com/onsi/ginkgo/v2]
    # Imports run one way. Each rule lists what of this module a package may import.
    depguard:
      rules:
        engine:
          files: ["**/internal/{call,cluster,inject,probe,probe/tap,probe/points}/*.go", "**/internal/faults/*/{inside,woven}/*.go", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/flakekit/flakekit/internal/call$
            - github.com/flakekit/flakekit/internal/inject$
            - github.com/flakekit/flakekit/internal/probe
            - k8s.io/apimachinery/pkg/api/errors$
            - k8s.io/apimachinery/pkg/apis/meta/v1$
            - k8s.io/apimachinery/pkg/fields$
            - k8s.io/apimachinery/pkg/labels$
            - k8s.io/apimachinery/pkg/runtime$
            - k8s.io/apimachinery/pkg/runtime/schema$
            - k8s.io/apimachinery/pkg/runtime/serializer/protobuf$
            - k8s.io/apimachinery/pkg/util/yaml$
        any-module:
          files: ["**/internal/{call,probe,probe/points}/*.go", "**/internal/faults/*/woven/*.go", "!$test"]
          deny:
            - { pkg: k8s.io, desc: this is compiled into modules that have no requirement }
            - { pkg: github.com/flakekit/flakekit/internal/probe/tap, desc: this is compiled into modules that have no requirement }
        probe:
          files: ["**/internal/probe/*.go", "!$test"]
          deny:
            - { pkg: net, desc: the probe doesn't know where its events come from }
            - { pkg: github.com/flakekit/flakekit/internal/inject, desc: the probe doesn't know where its events come from }
        inject:
          files: ["**/internal/inject/*.go"]
          deny:
            - { pkg: github.com/flakekit/flakekit/internal/probe, desc: conflictinjector's engine stands apart }
        one-loader:
          files: ["!**/internal/code/load/*.go", "!$test"]
          deny:
            - { pkg: go/parser, desc: use internal/code/load }
        libraries:
          files: ["**/testkit/*.go", "**/conflictinjector/*.go", "!$test"]
          list-mode: lax
          allow: [github.com/flakekit/flakekit/internal/call$, github.com/flakekit/flakekit/internal/inject$, github.com/flakekit/flakekit/testkit/internal/patience$]
          deny:
            - { pkg: github.com/flakekit/flakekit, desc: the libraries stand alone }
            - { pkg: sigs.k8s.io/controller-runtime/pkg/envtest, desc: it registers a flag }
            - { pkg: github.com/onsi/ginkgo, desc: it registers flags }
        testenv:
          files: ["**/testkit/testenv/*.go", "!$test"]
          list-mode: lax
          allow: [github.com/flakekit/flakekit/internal/cluster$, github.com/flakekit/flakekit/internal/run/assets$, github.com/flakekit/flakekit/testkit/internal/patience$]
          deny:
            - { pkg: github.com/flakekit/flakekit, desc: the libraries stand alone }
        below-hunt:
          files: ["**/internal/{run,code,journal,result}/**/*.go", "**/internal/{journal,result,trace,trial,experiment}/*.go", "**/stress/*.go"]
          deny:
            - { pkg: github.com/flakekit/flakekit/internal/faults, desc: the faults are built on this package }
            - { pkg: github.com/flakekit/flakekit/internal/hunt, desc: hunts are built on this package }
            - { pkg: github.com/flakekit/flakekit/internal/report, desc: reports are built on this package }
        no-io:
          files: ["**/internal/{trace,explain,experiment}/*.go", "**/internal/faults/**/*.go", "!$test"]
          deny:
            - { pkg: os, desc: traces and faults work on data alone }
            - { pkg: github.com/flakekit/flakekit/internal/run/launch, desc: a fault starts no process }
        light-cli:
          files: ["**/internal/**/*.go", "**/stress/*.go", "**/flakevet/*.go", "**/cmd/**/*.go", "!**/internal/testserver/*.go", "!**/examples/**", "!$test"]
          deny:
            - { pkg: sigs.k8s.io/controller-runtime, desc: it takes minutes to compile }
            - { pkg: k8s.io/client-go, desc: it takes minutes to compile }
            - { pkg: k8s.io/api/, desc: it takes minutes to compile }
        cli-on-top:
          files: ["!**/internal/cli/*.go", "!**/cmd/**"]
          deny:
            - { pkg: github.com/flakekit/flakekit/internal/cli, desc: only main uses the CLI }
            - { pkg: github.com/spf13/cobra, desc: only the CLI has flags }
        no-examples:
          files: ["!**/examples/**", "!**/internal/testserver/*.go", "!$test"]
          deny:
            - { pkg: github.com/flakekit/flakekit/examples, desc: the product knows no particular suite }
  exclusions:
    rules:
      # Closing what was only read, and clean-up that has nobody left to tell.
      - linters: [errcheck]
        source: '^\s*defer '
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/flakekit/flakekit]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
