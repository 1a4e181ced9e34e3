// Package vet loads a module's tests with their types, and runs flakevet's analyzers on them.
package vet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/tools/go/analysis"
	"golang.org/x/tools/go/analysis/checker"
	"golang.org/x/tools/go/packages"

	"github.com/flakekit/flakekit/flakevet"
	"github.com/flakekit/flakekit/internal/gotest"
	"github.com/flakekit/flakekit/internal/rewrite"
	"github.com/flakekit/flakekit/internal/typed"
)

// Code is the packages that some patterns match, with their tests.
type Code struct {
	// Diagnostics are sorted by file and line.
	Diagnostics []Diagnostic
	packages    []*typed.Package
	// texts holds the module's files as they were loaded, by path.
	texts sync.Map
}

// Diagnostic is what an analyzer has reported.
type Diagnostic struct {
	token.Position
	LastLine      int
	Rule, Message string
	// Fix is nil if there is none.
	Fix []rewrite.Edit
}

// Load compiles nothing. It checks the dependencies' types from their source, without the
// bodies of their functions, which takes seconds where a first build takes minutes.
func Load(ctx context.Context, o gotest.Options, patterns []string) (*Code, error) {
	// A workspace has several.
	list := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}")
	list.Dir = o.Dir
	modules, _ := list.Output() // Loading says better what is wrong.
	isOwn := func(name string) bool {
		return slices.ContainsFunc(strings.Split(strings.TrimSpace(string(modules)), "\n"), func(dir string) bool {
			inside, own := strings.CutPrefix(name, dir+string(filepath.Separator))
			return own && dir != "" && !strings.HasPrefix(filepath.ToSlash(inside), "vendor/")
		})
	}
	c := &Code{}
	config := &packages.Config{
		Context: ctx, Dir: o.Dir, Tests: true, BuildFlags: []string{"-tags=" + o.Tags}, Mode: packages.LoadAllSyntax | packages.NeedModule | packages.NeedForTest,
		Env: append(os.Environ(), "CGO_ENABLED=0"),
		ParseFile: func(files *token.FileSet, name string, text []byte) (*ast.File, error) {
			if isOwn(name) {
				c.texts.Store(name, string(text))
				return parser.ParseFile(files, name, text, parser.ParseComments|parser.SkipObjectResolution)
			}
			return parseSignatures(files, name, text)
		},
	}
	if o.Tags == "" {
		config.BuildFlags = nil // It would undo those of GOFLAGS.
	}
	roots, err := packages.Load(config, patterns...)
	if err != nil {
		return nil, fmt.Errorf("can't load the packages: %w", err)
	}
	roots = slices.DeleteFunc(roots, func(p *packages.Package) bool { return strings.HasSuffix(p.ID, ".test") })
	if len(roots) == 0 {
		return nil, fmt.Errorf("%s matches no package; if its files have a build tag, pass that with --tags", strings.Join(patterns, " "))
	}
	if err := ownErrors(roots); err != nil {
		return nil, err
	}
	return c, c.analyze(roots)
}

func parseSignatures(files *token.FileSet, name string, text []byte) (*ast.File, error) {
	tree, err := parser.ParseFile(files, name, text, parser.SkipObjectResolution)
	if err != nil {
		return tree, err
	}
	for _, declaration := range tree.Decls {
		if function, ok := declaration.(*ast.FuncDecl); ok {
			function.Body = nil
		}
	}
	return tree, nil
}

// ownErrors returns the first errors in the module's packages. Those of dependencies come from
// the missing bodies, and are dropped, with the code that no analyzer needs.
func ownErrors(roots []*packages.Package) error {
	var all []error
	for p := range packages.Postorder(roots) {
		p.IllTyped = false
		if p.Module != nil && p.Module.Main || slices.Contains(roots, p) {
			for _, err := range p.Errors {
				all = append(all, err)
			}
		} else {
			p.Errors, p.TypeErrors, p.Syntax = nil, nil, nil
		}
	}
	if len(all) == 0 {
		return nil
	}
	return fmt.Errorf("the code doesn't build:\n%w", errors.Join(all[:min(len(all), 10)]...))
}

func (c *Code) analyze(roots []*packages.Package) error {
	graph, err := checker.Analyze(append(flakevet.Analyzers(), typed.Analyzer), roots, nil)
	if err != nil {
		return err
	}
	for _, action := range graph.Roots {
		if action.Err != nil {
			return action.Err
		}
		if p, ok := action.Result.(*typed.Package); ok {
			c.packages = append(c.packages, p)
		}
		for _, d := range action.Diagnostics {
			c.Diagnostics = append(c.Diagnostics, diagnosticOf(action.Package.Fset, action.Analyzer, d))
		}
	}
	compare := func(a, b Diagnostic) int {
		return cmp.Or(strings.Compare(a.Filename, b.Filename), a.Offset-b.Offset, strings.Compare(a.Rule, b.Rule))
	}
	slices.SortFunc(c.Diagnostics, compare)
	// A package is loaded both with its tests and without.
	c.Diagnostics = slices.CompactFunc(c.Diagnostics, func(a, b Diagnostic) bool { return compare(a, b) == 0 })
	return nil
}

func diagnosticOf(files *token.FileSet, analyzer *analysis.Analyzer, d analysis.Diagnostic) Diagnostic {
	result := Diagnostic{Position: files.PositionFor(d.Pos, false), LastLine: files.PositionFor(d.End, false).Line, Rule: analyzer.Name, Message: d.Message}
	for _, fix := range d.SuggestedFixes {
		for _, e := range fix.TextEdits {
			file := files.File(e.Pos)
			result.Fix = append(result.Fix, rewrite.Edit{Start: file.Offset(e.Pos), End: file.Offset(e.End), Text: string(e.NewText)})
		}
	}
	return result
}

// File returns one of the loaded files, by its absolute path.
func (c *Code) File(name string) (rewrite.File, error) {
	for _, p := range c.packages {
		for _, tree := range p.Files {
			if text, own := c.texts.Load(name); own && p.Fset.File(tree.Pos()).Name() == name {
				return rewrite.File{Package: p, Tree: tree, Text: text.(string)}, nil
			}
		}
	}
	return rewrite.File{}, fmt.Errorf("%s is in none of the packages", name)
}

// BrokenRetry returns the diagnostics that say why the retry around the write on a line can't work.
func (c *Code) BrokenRetry(name string, line int) (found []Diagnostic) {
	file, err := c.File(name)
	if err != nil || file.WriteOn(line) == nil {
		return nil
	}
	write := file.WriteOn(line)
	function := file.FunctionAround(write)
	for _, d := range c.Diagnostics {
		// An assertion further on may be the one that the write's error comes to.
		near := d.Line <= line && line <= d.LastLine || d.Line > line && d.Line <= file.Line(function.End()) && file.ErrorReaches(write, d.Line)
		if d.Filename == name && d.Rule != flakevet.StalePoll.Name && near {
			found = append(found, d)
		}
	}
	return found
}
