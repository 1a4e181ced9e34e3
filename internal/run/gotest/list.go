// Package gotest builds test binaries, runs them once, and reads what the
// testing package and Ginkgo report.
package gotest

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

const (
	ginkgoV1 = "github.com/onsi/ginkgo"
	ginkgoV2 = "github.com/onsi/ginkgo/v2"
	envtest  = "sigs.k8s.io/controller-runtime/pkg/envtest"
)

// Options say how to find and build packages.
type Options struct {
	Dir  string // where the go command runs
	Tags string
	Race bool
}

func (o Options) flags() []string {
	var flags []string
	if o.Tags != "" {
		flags = append(flags, "-tags="+o.Tags)
	}
	if o.Race {
		flags = append(flags, "-race")
	}
	return flags
}

// Package is a package that has tests.
type Package struct {
	ImportPath string
	Name       string
	Dir        string
	Module     *Module
	Ginkgo     int  // its major version, or 0
	Envtest    bool // whether the tests can start a control plane
	// Unwoven keeps flakekit's points out of the module's own code in its test binary.
	Unwoven bool

	// TestFiles names the files that the build constraints leave in its tests.
	TestFiles []string

	imports      map[string]dependency // of the test binary, direct or not
	testEmbeds   []string              // the go:embed patterns of its test files
	ginkgo1Files []string              // the user's files that may call v1's RunSpecs
}

// Imports reports whether the test binary holds the package with that path.
func (p *Package) Imports(path string) bool {
	_, ok := p.imports[path]
	return ok
}

// Size returns the number of packages in the test binary.
func (p *Package) Size() int { return len(p.imports) }

// DirOf returns the folder of a package that the test binary holds.
func (p *Package) DirOf(path string) string { return p.imports[path].Dir }

// LocalDirs returns the folders of the test binary's packages that come from no released module.
func (p *Package) LocalDirs() []string {
	dirs := []string{p.Dir}
	for _, d := range p.imports {
		if d.Origin == Main || d.Origin == Replaced {
			dirs = append(dirs, d.Dir)
		}
	}
	return dirs
}

// VersionOf returns the version of the module that such a package comes from.
func (p *Package) VersionOf(path string) string { return p.imports[path].version }

// Origin is where the files of a package come from.
type Origin int

// The origins.
const (
	// Released is the standard library or the module cache, whose files never change.
	Released Origin = iota
	// Main is the tested module, or another of its workspace.
	Main
	// Replaced is a module that go.mod replaces with a folder.
	Replaced
	// Vendored is the vendor folder.
	Vendored
)

// Part is one of the packages that a test binary is built from.
type Part struct {
	ImportPath, Name, Dir string
	Origin                Origin
	// GoVersion is the one that its module names, such as "1.22", or "".
	GoVersion string
	// GoFiles are compiled into the binary. They include the test files of the tested package.
	GoFiles       []string
	EmbedPatterns []string
	Imports       []string
}

// Parts returns all that the test binary is built from, in the order of their import paths.
func (p *Package) Parts() (parts []Part) {
	for _, path := range slices.Sorted(maps.Keys(p.imports)) {
		part := p.imports[path].Part
		if part.Dir == p.Dir {
			part.EmbedPatterns = slices.Concat(part.EmbedPatterns, p.testEmbeds)
		}
		parts = append(parts, part)
	}
	return parts
}

type dependency struct {
	Part
	version      string
	ginkgo1Files []string
}

// Listing is what a set of patterns matches.
type Listing struct {
	Packages []*Package
	// Source changes with the Go files and the dependencies that the tests are
	// built from, and not with the folder that they are checked out in.
	Source string
	// Gaps name the patterns that seem meant to match tests, and match none. Notes name those
	// whose packages have no test files.
	Gaps, Notes []string
}

type listed struct {
	ImportPath, Name, Dir, ForTest                       string
	DepOnly, Standard                                    bool
	GoFiles, TestGoFiles, XTestGoFiles, IgnoredGoFiles   []string
	CgoFiles, EmbedFiles, Deps, Imports, Match           []string
	EmbedPatterns, TestEmbedPatterns, XTestEmbedPatterns []string
	Module                                               *struct {
		Path, Dir, Version string
		GoVersion          string
		Main               bool
		Replace            *struct{ Path, Version string }
	}
}

// List returns the packages with tests among those that patterns match.
func List(ctx context.Context, o Options, patterns []string) (*Listing, error) {
	args := slices.Concat([]string{"list", "-test", "-deps",
		"-json=ImportPath,Name,Dir,ForTest,DepOnly,Standard,GoFiles,TestGoFiles,XTestGoFiles,IgnoredGoFiles,CgoFiles,EmbedFiles,EmbedPatterns,TestEmbedPatterns,XTestEmbedPatterns,Deps,Imports,Match,Module"},
		o.flags(), []string{"--"}, patterns)
	cmd := exec.CommandContext(ctx, "go", args...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Stderr = o.Dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, listError(err, strings.TrimSpace(stderr.String()))
	}

	var listing Listing
	byPath, modules := map[string]*Package{}, map[string]*Module{}
	known := map[string]dependency{}
	uses := map[string]patternUse{}
	source := sha256.New()
	excluded := false
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
		var l listed
		if err := decoder.Decode(&l); err != nil {
			return nil, fmt.Errorf("reading go list's output: %w", err)
		}
		if p := byPath[strings.TrimSuffix(l.ImportPath, ".test")]; p != nil && l.Name == "main" && l.Dir == p.Dir {
			p.link(l.Deps, known)
			continue
		}
		if err := l.hash(source); err != nil {
			return nil, err
		}
		known[l.ImportPath] = l.dependency()
		if l.DepOnly || l.ForTest != "" {
			continue
		}
		tested := len(l.TestGoFiles)+len(l.XTestGoFiles) > 0
		tagged := !tested && slices.ContainsFunc(l.IgnoredGoFiles, func(f string) bool { return strings.HasSuffix(f, "_test.go") })
		for _, pattern := range l.Match {
			uses[pattern] = patternUse{tested: tested || uses[pattern].tested, tagged: tagged || uses[pattern].tagged}
		}
		excluded = excluded || tagged
		if !tested {
			continue
		}
		if l.Module == nil {
			return nil, fmt.Errorf("%s is not a package of a module: name packages, not files, from inside the module to test", l.ImportPath)
		}
		modules[l.Module.Path] = cmp.Or(modules[l.Module.Path], &Module{Path: l.Module.Path, Dir: l.Module.Dir})
		p := &Package{ImportPath: l.ImportPath, Name: l.Name, Dir: l.Dir, Module: modules[l.Module.Path], TestFiles: slices.Concat(l.TestGoFiles, l.XTestGoFiles)}
		p.testEmbeds = slices.Concat(l.TestEmbedPatterns, l.XTestEmbedPatterns)
		byPath[p.ImportPath] = p
		listing.Packages = append(listing.Packages, p)
	}
	if len(listing.Packages) == 0 {
		hint := ""
		if excluded {
			hint = ": its test files are excluded by build constraints, so pass their tags with --tags"
		} else if len(uses) == 0 {
			hint = ": that matched no package; correct it, or " + passTags
		}
		return nil, fmt.Errorf("no tests in %s%s", strings.Join(patterns, " "), hint)
	}
	slices.SortFunc(listing.Packages, func(a, b *Package) int { return strings.Compare(a.ImportPath, b.ImportPath) })
	listing.Source = fmt.Sprintf("%.8x", source.Sum(nil))
	listing.explainPatterns(uses, stderr.String())
	return &listing, nil
}

func listError(err error, stderr string) error {
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return errors.New("the go command is not on PATH; flakekit needs it to build the tests")
	case stderr == "":
		return fmt.Errorf("go list: %w", err)
	case strings.Contains(stderr, "build constraints exclude all Go files"):
		stderr += "\nIf the tests have a build tag, pass it with --tags"
	case strings.Contains(stderr, "is not in std"):
		stderr += "\nA folder is written with a leading ./"
	case strings.Contains(stderr, "main module"), strings.Contains(stderr, "go.mod file not found"):
		stderr += "\nRun flakekit inside the module to test, or name its folder with -C"
	}
	return fmt.Errorf("can't list the packages:\n%s", stderr)
}

// isLocal reports whether the package's files can be edited: it is the user's, or replaced by a folder.
func (l *listed) isLocal() bool {
	return l.Module != nil && (l.Module.Main || l.Module.Replace != nil && l.Module.Replace.Version == "")
}

func (l *listed) origin() Origin {
	switch {
	case l.Module == nil:
		return Released
	case l.Module.Main:
		return Main
	case l.isLocal():
		return Replaced
	case l.Module.Dir == "":
		return Vendored
	}
	return Released
}

// plainPath turns "a [b.test]", which is a as built for b's tests, into "a".
func plainPath(listed string) string {
	path, _, _ := strings.Cut(listed, " ")
	return path
}

func (l *listed) dependency() dependency {
	d := dependency{Part: Part{
		ImportPath: plainPath(l.ImportPath), Name: l.Name, Dir: l.Dir, Origin: l.origin(),
		GoFiles: slices.Concat(l.GoFiles, l.CgoFiles), EmbedPatterns: l.EmbedPatterns,
	}}
	for _, imported := range l.Imports {
		d.Imports = append(d.Imports, plainPath(imported))
	}
	if l.Module != nil {
		d.version, d.GoVersion = l.Module.Version, l.Module.GoVersion
	}
	if l.Module != nil && l.Module.Main && slices.Contains(l.Imports, ginkgoV1) {
		for _, name := range l.GoFiles {
			d.ginkgo1Files = append(d.ginkgo1Files, filepath.Join(l.Dir, name))
		}
	}
	return d
}

func (p *Package) link(deps []string, known map[string]dependency) {
	p.imports = map[string]dependency{}
	for _, dep := range deps {
		p.ginkgo1Files = append(p.ginkgo1Files, known[dep].ginkgo1Files...)
		// If a package is listed both with its test files and without, the binary has the former.
		if path := plainPath(dep); path != dep || !p.Imports(path) {
			p.imports[path] = known[dep]
		}
	}
	p.Envtest = p.Imports(envtest)
	switch {
	case p.Imports(ginkgoV2):
		p.Ginkgo = 2
	case p.Imports(ginkgoV1):
		p.Ginkgo = 1
	}
}

func (l *listed) hash(w io.Writer) error {
	switch {
	case l.Standard || l.Module == nil:
	case !l.isLocal() && l.Module.Replace != nil:
		fmt.Fprintln(w, l.ImportPath, l.Module.Replace.Path, l.Module.Replace.Version)
	case !l.isLocal():
		fmt.Fprintln(w, l.ImportPath, l.Module.Version)
	default:
		for _, name := range slices.Concat(l.GoFiles, l.CgoFiles, l.EmbedFiles) {
			data, err := os.ReadFile(filepath.Join(l.Dir, name))
			if err != nil {
				return err
			}
			fmt.Fprintf(w, "%s %s %x\n", l.ImportPath, name, sha256.Sum256(data))
		}
	}
	return nil
}
