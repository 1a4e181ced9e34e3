package weave

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"slices"
)

// This file has the points at which a value can be changed: the order of a map, a reading of the clock, and a timeout.

// walk leaves a range as it is, but lets the probe give each turn its key and value.
func (f *file) walk(s *ast.RangeStmt, around []ast.Node) {
	key, value := addressOf(s.Key), addressOf(s.Value)
	if !f.Walks || s.Tok != token.DEFINE || !f.mayBeMap(s.X) {
		return
	}
	point := f.point(s.Pos(), false)
	// The variable is declared where no label or goto can be in the way.
	walker := fmt.Sprint("flakekitWalker", len(f.points))
	f.insert(bodyAround(around).Lbrace+1, followsStatement, "var "+walker+" flakekitWalker; ")
	f.wrap(s.X, fmt.Sprintf("flakekitWalk(%s, &%s", point, walker))
	f.insert(s.Body.Lbrace+1, followsStatement, fmt.Sprintf("if %s != nil && !flakekitNext(%[1]s, %s, %s) { continue }; ", walker, key, value))
}

func addressOf(variable ast.Expr) string {
	if name, ok := variable.(*ast.Ident); ok && name.Name != "_" {
		return "&" + name.Name
	}
	return "flakekitBlank"
}

// mayBeMap is true for a type from another package too.
func (f *file) mayBeMap(e ast.Expr) bool {
	known := f.info.Types[e].Type
	if known == nil {
		return true
	}
	switch t := known.Underlying().(type) {
	case *types.Map, *types.Interface: // The second is a type parameter's constraint.
		return true
	case *types.Basic:
		return t.Kind() == types.Invalid
	}
	return false
}

func bodyAround(around []ast.Node) *ast.BlockStmt {
	for _, node := range slices.Backward(around) {
		switch function := node.(type) {
		case *ast.FuncLit:
			return function.Body
		case *ast.FuncDecl:
			return function.Body
		}
	}
	return nil
}

// listing is for the libraries' functions that return what a map holds, in its order.
func (f *file) listing(call *ast.CallExpr) {
	importPath, name := f.selected(call.Fun)
	ofMaps := (importPath == "maps" || importPath == "golang.org/x/exp/maps") && (name == "Keys" || name == "Values")
	if f.Walks && (ofMaps || name == "UnsortedList") {
		f.wrap(call, "flakekitListed("+f.point(call.Pos(), false))
	}
}

func tellsTime(name string) bool { return name == "Now" || name == "NowMicro" }

// reading takes the call of any Now. Whether that is the real clock's shows when it is made.
func (f *file) reading(call *ast.CallExpr) {
	_, name := f.selected(call.Fun)
	_, several := f.info.Types[call].Type.(*types.Tuple)
	if f.Clocks && tellsTime(name) && len(call.Args) == 0 && !several {
		f.wrap(call, "flakekitRead(flakekitBefore("+f.point(call.Pos(), false)+")")
	}
}

// clock takes a Now that is kept, to be called later.
func (f *file) clock(e *ast.SelectorExpr, parent ast.Node) {
	importPath, name := f.selected(e)
	call, _ := parent.(*ast.CallExpr)
	isReal := importPath == "time" || importPath == "k8s.io/apimachinery/pkg/apis/meta/v1"
	if f.Clocks && isReal && tellsTime(name) && (call == nil || call.Fun != e) {
		f.wrap(e, "flakekitClock("+f.point(e.Pos(), false))
	}
}

func (f *file) timeout(call *ast.CallExpr) {
	importPath, name := f.selected(call.Fun)
	var limit ast.Expr
	switch function := importPath + "." + name; {
	case len(call.Args) == 1 && (function == "time.After" || function == "time.NewTimer"), len(call.Args) == 2 && function == "time.AfterFunc":
		limit = call.Args[0]
	case len(call.Args) == 2 && function == "context.WithTimeout":
		limit = call.Args[1]
	}
	if f.Clocks && limit != nil {
		f.wrap(limit, "flakekitTimeout("+f.point(call.Pos(), false))
	}
}
