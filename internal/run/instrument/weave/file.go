package weave

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strings"
)

// file is one that is being woven.
type file struct {
	Package
	info      *types.Info
	positions *token.File
	name      string
	isTest    bool
	// table names the variable that has its points. Each file has its own, so that a package's woven code is the same with
	// its tests and without, and is compiled once.
	table string

	points     []string
	insertions []insertion
}

func tableOf(name string) string {
	return fmt.Sprintf("flakekitPoints%.4x", sha256.Sum256([]byte(name)))
}

// rank orders the insertions at one offset.
type rank int

const (
	closesCall rank = iota
	followsStatement
	beginsStatement
	opensCall
)

type insertion struct {
	offset int
	rank   rank
	text   string
}

func (f *file) insert(at token.Pos, r rank, text string) {
	f.insertions = append(f.insertions, insertion{f.positions.Offset(at), r, text})
}

// point adds one, and returns the expression for it. after says that it follows the code on its line.
func (f *file) point(at token.Pos, after bool) string {
	location := fmt.Sprint(f.name, ":", f.positions.PositionFor(at, false).Line)
	f.points = append(f.points, fmt.Sprintf("{at: %q, after: %v, inTest: %v}", location, after, f.isTest))
	return fmt.Sprintf("&%s[%d]", f.table, len(f.points)-1)
}

// wrap makes an expression the last argument of a call, whose text up to there is given.
func (f *file) wrap(e ast.Expr, call string) {
	f.insert(e.Pos(), opensCall, call+", ")
	f.insert(e.End(), closesCall, ")")
}

func (f *file) visit(tree *ast.File) {
	ast.PreorderStack(tree, nil, func(node ast.Node, around []ast.Node) bool {
		switch node := node.(type) {
		case *ast.BlockStmt:
			f.steps(node.List)
		case *ast.CaseClause:
			f.steps(node.Body)
		case *ast.CommClause:
			f.steps(node.Body)
		case *ast.GoStmt:
			f.goroutine(node)
		case *ast.RangeStmt:
			f.walk(node, around)
		case *ast.CallExpr:
			f.listing(node, around)
			f.reading(node, around)
			f.timeout(node)
		case *ast.SelectorExpr:
			f.clock(node, around[len(around)-1])
		}
		return true
	})
}

func (f *file) apply(text string) string {
	slices.SortStableFunc(f.insertions, func(a, b insertion) int { return cmp.Or(a.offset-b.offset, int(a.rank-b.rank)) })
	var woven strings.Builder
	done := 0
	for _, i := range f.insertions {
		woven.WriteString(text[done:i.offset])
		woven.WriteString(i.text)
		done = i.offset
	}
	fmt.Fprintf(&woven, "%s\nvar %s = [...]flakekitPoint{\n%s,\n}\n", text[done:], f.table, strings.Join(f.points, ",\n"))
	return woven.String()
}

// selected returns the name that an expression selects, or "". If that is from a package, it has the import path too.
func (f *file) selected(e ast.Expr) (importPath, name string) {
	selector, ok := e.(*ast.SelectorExpr)
	if !ok {
		return "", ""
	}
	qualifier, _ := selector.X.(*ast.Ident)
	if imported, ok := f.info.Uses[qualifier].(*types.PkgName); ok {
		importPath = imported.Imported().Path()
	}
	return importPath, selector.Sel.Name
}
