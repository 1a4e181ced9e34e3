package weave

import (
	"go/ast"
	"go/token"
	"go/types"
	"slices"
)

// This file has the points at which a goroutine can be stalled.

// steps puts a point before each statement that may deal with another goroutine. A test's own statements all get one,
// since each is a place at which it could wait.
func (f *file) steps(list []ast.Stmt) {
	for i, s := range list {
		if deferred, ok := s.(*ast.DeferStmt); ok {
			if f.mayShare(deferred.Call) {
				f.insert(s.End(), followsStatement, "; defer flakekitStep("+f.point(s.Pos(), true)+")")
			}
			continue
		}
		if f.isStep(s) {
			f.insert(s.Pos(), beginsStatement, "flakekitStep("+f.point(s.Pos(), false)+"); ")
		}
		if f.signals(s) && (i+1 == len(list) || !f.isStep(list[i+1])) {
			f.insert(s.End(), followsStatement, "; flakekitStep("+f.point(s.Pos(), true)+")")
		}
	}
}

// goroutine sees to it that a function literal begins with a point.
func (f *file) goroutine(s *ast.GoStmt) {
	literal, ok := s.Call.Fun.(*ast.FuncLit)
	if ok && len(literal.Body.List) > 0 && !f.isStep(literal.Body.List[0]) {
		f.insert(literal.Body.Lbrace+1, followsStatement, "flakekitStep("+f.point(literal.Body.List[0].Pos(), false)+"); ")
	}
}

func (f *file) isStep(s ast.Stmt) (is bool) {
	switch s.(type) {
	case *ast.CaseClause, *ast.CommClause, *ast.EmptyStmt, *ast.BlockStmt, *ast.DeferStmt:
		return false
	}
	ast.Inspect(s, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.BlockStmt, *ast.FuncLit:
			return false
		case *ast.SendStmt, *ast.SelectStmt, *ast.GoStmt:
			is = true
		case *ast.UnaryExpr:
			is = is || node.Op == token.ARROW
		case *ast.CallExpr:
			is = is || f.mayShare(node)
		}
		return !is
	})
	return is || f.isTest
}

// aloof are the standard packages whose functions share nothing with another goroutine.
var aloof = []string{"bytes", "cmp", "errors", "fmt", "maps", "math", "path", "path/filepath", "reflect", "regexp", "slices", "sort", "strconv", "strings", "unicode", "unicode/utf8", "unsafe"}

// mayShare is false for a call of the package's own functions, which have their own points.
func (f *file) mayShare(call *ast.CallExpr) bool {
	if f.info.Types[call.Fun].IsType() {
		return false
	}
	var name *ast.Ident
	switch function := ast.Unparen(call.Fun).(type) {
	case *ast.Ident:
		name = function
	case *ast.SelectorExpr:
		name = function.Sel
	case *ast.FuncLit:
		return false
	}
	switch callee := f.info.Uses[name].(type) {
	case *types.Builtin:
		return callee.Name() == "close"
	case *types.Func:
		receiver := callee.Signature().Recv()
		return callee.Pkg() != nil && receiver != nil && types.IsInterface(receiver.Type())
	}
	importPath, _ := f.selected(call.Fun)
	return !slices.Contains(aloof, importPath)
}

// signals reports whether a statement is likely to set another goroutine going.
func (f *file) signals(s ast.Stmt) bool {
	switch s := s.(type) {
	case *ast.SendStmt, *ast.GoStmt:
		return true
	case *ast.ExprStmt:
		call, ok := s.X.(*ast.CallExpr)
		if !ok {
			return false
		}
		_, method := f.selected(call.Fun)
		return types.ExprString(call.Fun) == "close" || slices.Contains([]string{"Done", "Unlock", "Signal", "Broadcast", "Store"}, method)
	}
	return false
}
