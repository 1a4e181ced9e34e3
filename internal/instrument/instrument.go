// Package instrument builds a test binary with the fault engine inside, and
// changes nothing in the user's source, go.mod or module cache.
//
// Every client-go client passes through transport.HTTPWrappersForConfig. -toolexec
// gives that function a hook, as -overlay is refused in the module cache. -overlay
// then adds the engine to the user's module, and a test file that imports it.
package instrument

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/flakekit/flakekit/internal/fault"
	"github.com/flakekit/flakekit/internal/gotest"
)

const (
	transport = "k8s.io/client-go/transport"
	hookFile  = "round_trippers.go"
	hookFunc  = "\nfunc HTTPWrappersForConfig(config *Config, rt http.RoundTripper) (http.RoundTripper, error) {"
	engineDir = "zz_flakekit_engine"

	// TraceFile is the trace's name in a run's folder.
	TraceFile = "trace.jsonl"
)

const hookSource = `
var FlakekitHook func(http.RoundTripper) http.RoundTripper
` + hookFunc + `
	if FlakekitHook != nil {
		rt = FlakekitHook(rt)
	}
	return flakekitHTTPWrappersForConfig(config, rt)
}
`

// toolexec swaps the hooked file in only where it sees -flakekit. That flag is
// also what gives the hooked package its own key in the build cache; without it
// the user's ordinary builds would get the hook.
const toolexec = `#!/bin/sh
case " $* " in *" -flakekit="*) ;; *) exec "$@" ;; esac
for arg do
	shift
	case $arg in
	-flakekit=*) ;;
	` + hookFile + ` | */` + hookFile + `) set -- "$@" "${0%/*}/` + hookFile + `" ;;
	*) set -- "$@" "$arg" ;;
	esac
done
exec "$@"
`

// Fits reports whether p's tests use client-go, and so can take the engine.
func Fits(p *gotest.Package) bool { return p.Imports("k8s.io/client-go/rest") }

// Fitting returns the packages that fit, or an error if those patterns gave none.
func Fitting(packages []*gotest.Package, patterns []string) ([]*gotest.Package, error) {
	packages = slices.DeleteFunc(slices.Clone(packages), func(p *gotest.Package) bool { return !Fits(p) })
	if len(packages) == 0 {
		return nil, fmt.Errorf("can't place the hook: the tests of %s don't use client-go", strings.Join(patterns, " "))
	}
	return packages, nil
}

type storeKey struct{}

type store struct {
	work     string
	binaries map[string]*gotest.Binary
}

// Keeping returns a context in which Build, called from one goroutine, compiles each
// package only once, and below work. So a hunt's trials run the binary of its controls.
func Keeping(ctx context.Context, work string) context.Context {
	if ctx.Value(storeKey{}) != nil {
		return ctx
	}
	return context.WithValue(ctx, storeKey{}, store{work, map[string]*gotest.Binary{}})
}

// Build compiles p's tests with the engine.
func Build(ctx context.Context, b gotest.Builder, p *gotest.Package) (binary *gotest.Binary, err error) {
	s, ok := ctx.Value(storeKey{}).(store)
	if !ok {
		return build(ctx, b, p)
	}
	if b.Work = s.work; s.binaries[p.ImportPath] == nil {
		s.binaries[p.ImportPath], err = build(ctx, b, p)
	}
	return s.binaries[p.ImportPath], err
}

func build(ctx context.Context, b gotest.Builder, p *gotest.Package) (*gotest.Binary, error) {
	original := filepath.Join(p.DirOf(transport), hookFile)
	source, err := os.ReadFile(original)
	if err != nil || !strings.Contains(string(source), hookFunc) {
		return nil, fmt.Errorf("can't place the hook in %s: %s isn't as in client-go v0.23 to v0.37", p.ImportPath, original)
	}
	hooked := "//line " + original + ":1\n" + strings.Replace(string(source), hookFunc, strings.Replace(hookFunc, "HTTP", "flakekitHTTP", 1), 1) + hookSource
	dir, err := os.MkdirTemp(b.Work, "hook")
	if err != nil {
		return nil, err
	}
	script := filepath.Join(dir, "toolexec")
	if err := errors.Join(os.WriteFile(filepath.Join(dir, hookFile), []byte(hooked), 0o600), os.WriteFile(script, []byte(toolexec), 0o700)); err != nil {
		return nil, err
	}
	env := exec.CommandContext(ctx, "go", "env", "GOFLAGS")
	env.Dir = b.Dir
	goflags, err := env.Output()
	if err != nil {
		return nil, fmt.Errorf("go env: %w", err)
	}
	if strings.Contains(string(goflags), "-toolexec") || strings.Contains(string(goflags), "-coverpkg") {
		return nil, errors.New("can't place the hook: take -toolexec and -coverpkg out of GOFLAGS")
	}
	// The last -gcflags that matches a package wins, so ours repeats the user's.
	b.Flags = []string{
		fmt.Sprintf("-toolexec=%q", script),
		fmt.Sprintf("-gcflags=%s=%s -flakekit=%.8x", transport, userFlags(string(goflags)), sha256.Sum256([]byte(hookSource))),
	}
	if b.Overlay, err = engineFiles(p); err != nil {
		return nil, err
	}
	return b.Build(ctx, p)
}

var gcflags = regexp.MustCompile(`'--?gcflags=([^']*)'|"--?gcflags=([^"]*)"|(?:^|\s)--?gcflags=(\S*)`)

// userFlags returns the compiler flags that GOFLAGS gives the transport package.
func userFlags(goflags string) (flags string) {
	for _, match := range gcflags.FindAllStringSubmatch(goflags, -1) {
		pattern, value, _ := strings.Cut(match[1]+match[2]+match[3], "=")
		wildcards := strings.NewReplacer(`/\.\.\.`, `(/.*)?`, `\.\.\.`, `.*`).Replace(regexp.QuoteMeta(pattern))
		if matches, _ := regexp.MatchString("^"+wildcards+"$", transport); matches || pattern == "all" {
			flags = value
		}
	}
	return flags
}

func engineFiles(p *gotest.Package) (map[string]string, error) {
	// The constraint lets the engine use Go 1.22 in a module that names an older Go.
	const header = "//go:build go1.22\n\n"
	dir := filepath.Join(p.Module.Dir, engineDir)
	files := map[string]string{
		filepath.Join(dir, "hook.go"):                      header + "package fault\n\nimport hooked \"" + transport + "\"\n\nfunc init() { hooked.FlakekitHook = StartProbe() }\n",
		filepath.Join(p.Dir, "zz_flakekit_engine_test.go"): fmt.Sprintf("package %s_test\n\nimport _ %q\n", p.Name, p.Module.Path+"/"+engineDir),
	}
	return files, fs.WalkDir(fault.Source, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || name == "source.go" || strings.HasSuffix(name, "_test.go") {
			return err
		}
		source, err := fault.Source.ReadFile(name)
		files[filepath.Join(dir, name)] = header + string(source)
		return err
	})
}

// Arm gives a run of p its plan, and returns the path of its trace in folder.
func Arm(run *gotest.Run, p *gotest.Package, plan fault.Plan, folder string) (trace string, err error) {
	plan.Package, plan.ModuleDir, plan.ModulePath, plan.Seed = p.ImportPath, filepath.ToSlash(p.Module.Dir), p.Module.Path, run.Seed
	if plan.Trace, err = filepath.Abs(filepath.Join(folder, TraceFile)); err != nil {
		return "", err
	}
	data, err := json.Marshal(plan)
	if err != nil {
		return "", err
	}
	path := filepath.Join(run.Scratch, "plan.json")
	run.Env = append(run.Env, fault.PlanVariable+"="+path, fault.SpecVariable+"=")
	return plan.Trace, os.WriteFile(path, data, 0o600)
}
