// Package weave puts points into a package's Go source, at which the probe can stall a goroutine, order a map's walk or
// move a reading of the clock. It moves no line, and with no probe a point costs one comparison.
//
// It checks a package's types without those of its imports, which takes milliseconds. What it can't tell from that, such as
// whether a value is a map, is found out when the code runs.
package weave

import (
	_ "embed"
	"go/ast"
	"go/token"
	"go/types"
	"path"
	"slices"
	"strings"

	"github.com/flakekit/flakekit/internal/code/load"
)

var (
	//go:embed steps.go.txt
	stepHelpers string
	//go:embed walks.go.txt
	walkHelpers string
	//go:embed clocks.go.txt
	clockHelpers string
)

// Package is one to weave.
type Package struct {
	Name string
	// Dir comes before a file's name in the points' locations.
	Dir string
	// Files has their texts, by name.
	Files map[string]string
	// NameOf returns the name of an imported package.
	NameOf func(importPath string) string
	// Walks asks for points at the walks of maps, and Clocks at timeouts and readings of the clock. Both take Go 1.18.
	// Clocks also takes a build that can add an import.
	Walks, Clocks bool
}

// Weave returns the new text of each file that has got points, and the text of a file that must join them.
func (p Package) Weave() (files map[string]string, helpers string) {
	positions := token.NewFileSet()
	trees := map[string]*ast.File{}
	var all []*ast.File
	for name, text := range p.Files {
		tree, err := load.File(positions, name, []byte(text))
		if err == nil { // The compiler will say what is wrong with any other.
			trees[name] = tree
			all = append(all, tree)
		}
	}
	info := &types.Info{Types: map[ast.Expr]types.TypeAndValue{}, Uses: map[*ast.Ident]types.Object{}}
	config := types.Config{Importer: emptyImports(p.NameOf), FakeImportC: true, Error: func(error) {}}
	_, _ = config.Check(p.Dir, positions, all, info)

	files = map[string]string{}
	for name, tree := range trees {
		usesC := slices.ContainsFunc(tree.Imports, func(spec *ast.ImportSpec) bool { return spec.Path.Value == `"C"` })
		if usesC || ast.IsGenerated(tree) {
			continue
		}
		f := &file{Package: p, info: info, positions: positions.File(tree.Pos()), name: path.Join(p.Dir, name), table: tableOf(name), isTest: strings.HasSuffix(name, "_test.go")}
		f.visit(tree)
		if len(f.points) > 0 {
			files[name] = f.apply(p.Files[name])
		}
	}
	return files, p.helpers()
}

func (p Package) helpers() string {
	text := "package " + p.Name + "\n\nimport flakekitunsafe \"unsafe\"\n"
	if p.Clocks {
		text += clockHelpers
	}
	if p.Walks {
		text += walkHelpers
	}
	return text + stepHelpers
}

// emptyImports gives each import a package that declares nothing.
type emptyImports func(importPath string) (name string)

func (nameOf emptyImports) Import(importPath string) (*types.Package, error) {
	imported := types.NewPackage(importPath, nameOf(importPath))
	imported.MarkComplete()
	return imported, nil
}
