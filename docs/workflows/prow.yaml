# For Prow's job configuration. The image needs git, and a Go that builds your module.
presubmits:
  example/operator:
    - name: pull-operator-no-new-flakes
      decorate: true
      always_run: true
      extra_refs:
        # Name the repository that you have flakekit in, and pin a commit.
        - { org: flakekit, repo: flakekit, base_ref: main }
      spec:
        containers:
          - image: golang:1.26
            command: [sh, -c]
            args:
              - |
                set -eu
                export PATH="$GOPATH/bin:$PATH"
                go -C "$GOPATH/src/github.com/flakekit/flakekit" install ./cmd/flakekit
                flakekit hunt --since "$PULL_BASE_SHA" --baseline flakekit-baseline.txt --out "$ARTIFACTS/flakekit" ./...
            resources:
              requests: { cpu: "4", memory: 8Gi }
              limits: { cpu: "4", memory: 8Gi }
