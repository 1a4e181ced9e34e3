package gotest

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/flakekit/flakekit/internal/run/proc"
)

// Binary is a package's compiled tests.
type Binary struct {
	*Package
	Path string

	toolchain Toolchain
	procs     int
	ginkgo    string // the Ginkgo CLI, if procs > 1
}

// Builder compiles test binaries below one folder.
type Builder struct {
	Options
	Toolchain Toolchain
	Family    *proc.Family
	Work      string
	Procs     int // above 1, Ginkgo suites run as under ginkgo -p

	Flags   []string          // more for go test -c
	Overlay map[string]string // the content of files to add, by path
}

// Build compiles p's tests. Nothing is written into p's module.
func (b Builder) Build(ctx context.Context, p *Package) (*Binary, error) {
	dir, err := os.MkdirTemp(b.Work, "build")
	if err != nil {
		return nil, err
	}
	bin := &Binary{Package: p, toolchain: b.Toolchain, Path: filepath.Join(dir, path.Base(p.ImportPath)+".test")}
	args := slices.Concat([]string{"test", "-c", "-vet=off", "-o", bin.Path}, b.flags(), b.Flags)
	if p.Module.Edits != nil && strings.Contains(b.Toolchain.GOFLAGS, "-mod=mod") {
		args = append(args, "-mod=readonly") // An edit must add no requirement.
	}
	files, err := p.Overlay()
	if err != nil {
		return nil, err
	}
	maps.Copy(files, b.Overlay)
	if len(files) > 0 {
		overlay, err := writeOverlay(dir, files)
		if err != nil {
			return nil, err
		}
		args = append(args, "-overlay", overlay)
	}
	last := linkedFor(p, append(b.flags(), fmt.Sprint(len(b.Overlay) > 0, p.Module.Edits != nil))...)
	last.restore(bin.Path)
	if err := b.goCommand(ctx, b.Dir, append(args, p.ImportPath)); err != nil {
		return nil, fmt.Errorf("building the tests of %s: %w", p.ImportPath, err)
	}
	last.keep(bin.Path)
	if b.Procs > 1 && p.Ginkgo == 1 {
		return nil, fmt.Errorf("--procs needs Ginkgo v2, and %s uses v1", p.ImportPath)
	}
	if b.Procs > 1 && p.Ginkgo == 2 {
		// The suite's own version of the CLI, since the two speak a private protocol.
		bin.procs, bin.ginkgo = b.Procs, filepath.Join(dir, "ginkgo")
		if err := b.goCommand(ctx, p.Dir, []string{"build", "-o", bin.ginkgo, ginkgoV2 + "/ginkgo"}); err != nil {
			return nil, fmt.Errorf("building the Ginkgo CLI, which --procs needs: %w", err)
		}
		if err := bin.writeLauncher(); err != nil {
			return nil, err
		}
	}
	return bin, nil
}

// Compiled returns about how many packages the build under way below work has compiled. The go command
// tells nothing of its progress, but makes a folder for each.
func Compiled(work string) int {
	folders, _ := fs.Glob(os.DirFS(work), "go-build*/b*")
	return len(folders)
}

// writeOverlay stores files, given by their pretended paths, for go's -overlay.
func writeOverlay(dir string, files map[string]string) (string, error) {
	overlay := struct{ Replace map[string]string }{map[string]string{}}
	for pretended, content := range files {
		actual := filepath.Join(dir, fmt.Sprintf("overlay%d.go", len(overlay.Replace)))
		overlay.Replace[pretended] = actual
		if err := os.WriteFile(actual, []byte(content), 0o600); err != nil {
			return "", err
		}
	}
	data, err := json.Marshal(overlay)
	if err != nil {
		return "", err
	}
	name := filepath.Join(dir, "overlay.json")
	return name, os.WriteFile(name, data, 0o600)
}

func (b Builder) goCommand(ctx context.Context, dir string, args []string) error {
	var out bytes.Buffer
	tree, err := b.Family.Start(proc.Command{Path: "go", Args: args, Dir: dir, Output: &out,
		// Environ sets PWD, so that a path through a symbolic link is spelled the same
		// by go list, the compiler and the tests.
		Env: append((&exec.Cmd{Dir: dir}).Environ(), "GOTMPDIR="+b.Work)})
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, tree.Kill)()
	exit, err := tree.Wait()
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case err == nil && exit.Code != 0:
		return &BuildError{exit.Status, string(bytes.TrimSpace(out.Bytes()))}
	}
	return err
}

// BuildError is the go command's refusal.
type BuildError struct{ status, output string }

func (e *BuildError) Error() string { return e.status + "\n" + e.output }

// FirstError returns the first line of the output that does more than name a package.
func (e *BuildError) FirstError() string {
	for line := range strings.Lines(e.output) {
		if !strings.HasPrefix(line, "# ") {
			return strings.TrimSpace(line)
		}
	}
	return e.status
}
