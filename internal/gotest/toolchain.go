package gotest

import (
	"context"
	"encoding/json"
	"fmt"
	"go/version"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Toolchain is what go env says in a module's folder, whose go.mod may choose another Go.
type Toolchain struct {
	GOROOT, GOVERSION, GOFLAGS         string
	GOPATH, GOCACHE, GOMODCACHE, GOENV string
}

// ToolchainOf asks the go command in dir.
func ToolchainOf(ctx context.Context, dir string) (t Toolchain, err error) {
	cmd := exec.CommandContext(ctx, "go", "env", "-json", "GOROOT", "GOVERSION", "GOFLAGS", "GOPATH", "GOCACHE", "GOMODCACHE", "GOENV")
	cmd.Dir = dir
	out, err := cmd.Output()
	if err != nil {
		return t, fmt.Errorf("go env: %w", err)
	}
	return t, json.Unmarshal(out, &t)
}

// escapesMarks reports whether the testing package marks errors, and escapes the marks in tests' logs.
func (t Toolchain) escapesMarks() bool {
	release, _, _ := strings.Cut(strings.TrimPrefix(t.GOVERSION, "devel "), " ")
	return version.Compare(version.Lang(release), "go1.27") >= 0
}

// path returns the PATH that go test gives a test: its own go command comes first.
func (t Toolchain) path(env []string) string {
	bin := filepath.Join(t.GOROOT, "bin")
	rest, _ := lookUp(env, "PATH")
	if rest == "" {
		return bin
	}
	return bin + string(os.PathListSeparator) + rest
}

func lookUp(env []string, name string) (value string, set bool) {
	for _, assignment := range slices.Backward(env) {
		if value, ok := strings.CutPrefix(assignment, name+"="); ok {
			return value, true
		}
	}
	return "", false
}
