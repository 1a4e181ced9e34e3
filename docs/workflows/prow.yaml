# For Prow's job configuration. The image needs git, and a Go that builds your module.
presubmits:
  example/operator:
    - name: pull-operator-no-new-flakes
      decorate: true
      run_if_changed: '\.go$|^go\.(mod|sum)$|^config/'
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
                go -C "$GOPATH/src/github.com/flakekit/flakekit" install ./cmd/flakekit
                status=0
                flakekit hunt --since "$PULL_BASE_SHA" --baseline flakekit-baseline.txt --out "$ARTIFACTS/flakekit" ./... || status=$?
                cp "$ARTIFACTS/flakekit/junit.xml" "$ARTIFACTS/junit_flakekit.xml" || true
                exit "$status"
            resources:
              requests: { cpu: "4", memory: 8Gi }
              limits: { cpu: "4", memory: 8Gi }
