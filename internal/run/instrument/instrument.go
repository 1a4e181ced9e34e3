// Package instrument builds a test binary with the fault engine inside, and
// changes nothing in the user's source, go.mod or module cache.
//
// -toolexec puts hooks into client-go, the testing package and the libraries that
// tests wait with, as -overlay is refused in the module cache. -overlay then adds
// the engine to the user's module, a test file that imports it, and the points that weave puts into the module's code.
package instrument

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/run/gotest"
)

const (
	// TraceFile is the trace's name in a run's folder.
	TraceFile = "trace.jsonl"
)

// toolexec swaps hooked files in only where it sees -flakekit, which names their
// folder. That flag is also what gives a hooked package its own key in the build
// cache; without it the user's ordinary builds would get the hook.
const toolexec = `#!/bin/sh
dir=
for arg do
	case $arg in -flakekit=*) dir=${0%/*}/${arg#*=} ;; esac
done
[ -n "$dir" ] || exec "$@"
for arg do
	shift
	case $arg in
	-flakekit=*) continue ;;
	*.go) [ ! -f "$dir/${arg##*/}" ] || arg=$dir/${arg##*/} ;;
	esac
	set -- "$@" "$arg"
done
exec "$@" "$dir/` + addedFile + `"
`

// Taps reports whether p's tests use client-go, so that the engine can see their requests.
func Taps(p *gotest.Package) bool { return p.Imports("k8s.io/client-go/rest") }

// Misfit is a hook that could not be placed, or a package that has got no points.
type Misfit struct {
	Note string
	// Lost is what the probe can't do without it, if anything.
	Lost probe.Ability
}

// Build compiles p's tests with the engine, and with all the hooks and points that fit. Each of the parts has the
// source of a fault's own code, in a folder named inside or woven.
func Build(ctx context.Context, b gotest.Builder, p *gotest.Package, parts []fs.FS) (binary *gotest.Binary, misfits []Misfit, err error) {
	if goflags := b.Toolchain.GOFLAGS; strings.Contains(goflags, "-toolexec") || strings.Contains(goflags, "-coverpkg") {
		return nil, nil, errors.New("can't place the hook: take -toolexec and -coverpkg out of GOFLAGS")
	}
	// A package's flags go to its tests too, whose package a hook's file couldn't join.
	c := changes{parts: parts, hooks: slices.DeleteFunc(slices.Clone(hooks), func(h hook) bool { return !p.Imports(h.pkg) || h.pkg == p.ImportPath })}
	c.woven, misfits, err = weaveAll(p)
	if err != nil {
		return nil, nil, err
	}
	for {
		var blamed string
		binary, blamed, err = c.build(ctx, b, p)
		if blamed == "" {
			return binary, misfits, err
		}
		if i := slices.IndexFunc(c.woven, func(w woven) bool { return w.importPath == blamed }); i >= 0 {
			misfits = append(misfits, unwoven(blamed, "it doesn't compile with flakekit's points"))
			c.woven = slices.Delete(c.woven, i, i+1)
			continue
		}
		i := slices.IndexFunc(c.hooks, func(h hook) bool { return h.pkg == blamed })
		h := c.hooks[i]
		if h.loss == "" {
			return nil, nil, fmt.Errorf("can't place the hook in %s, which takes client-go v0.23 to v0.37: %w", p.ImportPath, err)
		}
		note := fmt.Sprintf("no hook could be placed in %s, so %s", strings.TrimSpace(h.pkg+" "+p.VersionOf(h.pkg)), h.loss)
		misfits = append(misfits, Misfit{note, h.lost})
		c.hooks = slices.Delete(c.hooks, i, i+1)
	}
}

// changes are all that a build gets.
type changes struct {
	parts []fs.FS
	hooks []hook
	woven []woven
}

// build returns the import path of the hooked or woven package that is to blame for an error, or "".
func (c changes) build(ctx context.Context, b gotest.Builder, p *gotest.Package) (binary *gotest.Binary, blamed string, err error) {
	if b.Overlay, err = engineFiles(p, c.parts, c.hooks); err != nil {
		return nil, "", err
	}
	var changed []string
	swapped := map[string]map[string]string{}
	for _, h := range c.hooks {
		changed = append(changed, h.pkg)
		if swapped[h.pkg], err = h.apply(p.DirOf(h.pkg)); err != nil {
			return nil, h.pkg, err
		}
	}
	for _, w := range c.woven {
		changed = append(changed, w.importPath)
		if w.own {
			maps.Copy(b.Overlay, w.files)
		} else {
			swapped[w.importPath] = w.files
		}
	}
	if b.Flags, err = swapFlags(b, swapped); err != nil {
		return nil, "", err
	}
	binary, err = b.Build(ctx, p)
	// The go command heads a package's errors with its path.
	for _, path := range changed {
		if err != nil && (strings.Contains(err.Error(), "# "+path+"\n") || strings.Contains(err.Error(), "# "+path+" [")) {
			return nil, path, err
		}
	}
	return binary, "", err
}

// swapFlags returns the go command's flags that give some packages other files, by their names.
func swapFlags(b gotest.Builder, swapped map[string]map[string]string) ([]string, error) {
	dir, err := os.MkdirTemp(b.Work, "hook")
	if err != nil {
		return nil, err
	}
	script := filepath.Join(dir, "toolexec")
	if err := os.WriteFile(script, []byte(toolexec), 0o700); err != nil {
		return nil, err
	}
	// The cover tool reads past an overlay.
	flags := []string{"-cover=false", fmt.Sprintf("-toolexec=%q", script)}
	for pkg, files := range swapped {
		folder, err := store(dir, files)
		if err != nil {
			return nil, err
		}
		// The last -gcflags that matches a package wins, so ours repeats the user's.
		flags = append(flags, fmt.Sprintf("-gcflags=%s=%s -flakekit=%s", pkg, userFlags(b.Toolchain.GOFLAGS, pkg), folder))
	}
	return flags, nil
}

// store writes files to a folder below dir that is named after their content.
func store(dir string, files map[string]string) (folder string, err error) {
	folder = fmt.Sprintf("%.8x", sha256.Sum256(fmt.Append(nil, files)))
	err = os.Mkdir(filepath.Join(dir, folder), 0o700)
	for name, text := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, folder, name), []byte(text), 0o600))
	}
	return folder, err
}

var gcflags = regexp.MustCompile(`'--?gcflags=([^']*)'|"--?gcflags=([^"]*)"|(?:^|\s)--?gcflags=(\S*)`)

// userFlags returns the compiler flags that GOFLAGS gives a package.
func userFlags(goflags, pkg string) (flags string) {
	for _, match := range gcflags.FindAllStringSubmatch(goflags, -1) {
		pattern, value, _ := strings.Cut(match[1]+match[2]+match[3], "=")
		wildcards := strings.NewReplacer(`/\.\.\.`, `(/.*)?`, `\.\.\.`, `.*`).Replace(regexp.QuoteMeta(pattern))
		if matches, _ := regexp.MatchString("^"+wildcards+"$", pkg); matches || pattern == "all" {
			flags = value
		}
	}
	return flags
}

// Arm gives a run of p its plan, and the path to write its trace to.
func Arm(run *gotest.Run, p *gotest.Package, plan probe.Plan, trace string) (err error) {
	plan.Package, plan.ModuleDir, plan.ModulePath, plan.Seed = p.ImportPath, filepath.ToSlash(p.Module.Dir), p.Module.Path, run.Seed
	if plan.Trace, err = filepath.Abs(trace); err != nil {
		return err
	}
	data, err := json.Marshal(plan)
	if err != nil {
		return err
	}
	path := filepath.Join(run.Scratch, "plan.json")
	run.Env = append(run.Env, probe.PlanVariable+"="+path, probe.SpecVariable+"=")
	return os.WriteFile(path, data, 0o600)
}
