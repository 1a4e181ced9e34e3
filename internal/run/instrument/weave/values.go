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
	// Go doesn't read an array of which a loop takes only the indices, and nor may a point.
	byAddress := value == blank && f.isUnknown(s.X) && !hasCall(s.X)
	if byAddress && !f.isVariable(s.X) {
		return
	}
	point := f.point(s.Pos(), false)
	// The variable is declared where no label or goto can be in the way.
	walker := fmt.Sprint("flakekitWalker", len(f.points))
	_, body := functionAround(around)
	f.insert(body.Lbrace+1, followsStatement, "var "+walker+" flakekitWalker; ")
	if byAddress {
		f.wrap(s.X, fmt.Sprintf("*flakekitWalkAt(%s, &%s", point, walker))
		f.insert(s.X.Pos(), opensCall, "&")
	} else {
		f.wrap(s.X, fmt.Sprintf("flakekitWalk(%s, &%s", point, walker))
	}
	f.insert(s.Body.Lbrace+1, followsStatement, fmt.Sprintf("if %s != nil && !flakekitNext(%[1]s, %s, %s) { continue }; ", walker, key, value))
}

const blank = "flakekitBlank"

func addressOf(variable ast.Expr) string {
	if name, ok := variable.(*ast.Ident); ok && name.Name != "_" {
		return "&" + name.Name
	}
	return blank
}

func (f *file) mayBeMap(e ast.Expr) bool {
	if f.isUnknown(e) {
		return true
	}
	_, isMap := f.info.Types[e].Type.Underlying().(*types.Map)
	return isMap
}

// isUnknown is true for a type from another package, and for a type parameter.
func (f *file) isUnknown(e ast.Expr) bool {
	known := f.info.Types[e].Type
	return known == nil || known.Underlying() == types.Typ[types.Invalid] || types.IsInterface(known.Underlying())
}

func hasCall(e ast.Expr) bool {
	for node := range ast.Preorder(e) {
		if _, is := node.(*ast.CallExpr); is {
			return true
		}
	}
	return false
}

// isVariable reports whether an expression is a variable of the package's, or a field of one.
func (f *file) isVariable(e ast.Expr) bool {
	if field, ok := e.(*ast.SelectorExpr); ok {
		return f.isVariable(field.X)
	}
	name, _ := e.(*ast.Ident)
	_, is := f.info.Uses[name].(*types.Var)
	return is
}

func functionAround(around []ast.Node) (*ast.FuncType, *ast.BlockStmt) {
	for _, node := range slices.Backward(around) {
		switch function := node.(type) {
		case *ast.FuncLit:
			return function.Type, function.Body
		case *ast.FuncDecl:
			return function.Type, function.Body
		}
	}
	return nil, nil
}

// listing is for the libraries' functions that return what a map holds, in its order.
func (f *file) listing(call *ast.CallExpr, around []ast.Node) {
	importPath, name := f.selected(call.Fun)
	ofMaps := (importPath == "maps" || importPath == "golang.org/x/exp/maps") && (name == "Keys" || name == "Values")
	if f.Walks && (ofMaps || name == "UnsortedList") && f.givesOneValue(call, around) {
		f.wrap(call, "flakekitListed("+f.point(call.Pos(), false))
	}
}

func tellsTime(name string) bool { return name == "Now" || name == "NowMicro" }

// reading takes the call of any Now. Whether that is the real clock's shows when it is made.
func (f *file) reading(call *ast.CallExpr, around []ast.Node) {
	_, name := f.selected(call.Fun)
	if f.Clocks && tellsTime(name) && len(call.Args) == 0 && f.givesOneValue(call, around) {
		f.wrap(call, "flakekitRead(flakekitBefore("+f.point(call.Pos(), false)+")")
	}
}

// givesOneValue reports whether a call can be made the argument of another. The results of another package's function are
// unknown, so it goes by their use.
func (f *file) givesOneValue(call *ast.CallExpr, around []ast.Node) bool {
	switch parent := around[len(around)-1].(type) {
	case *ast.ExprStmt:
		return false
	case *ast.DeferStmt, *ast.GoStmt:
		return false // As an argument, the call would be made at once.
	case *ast.AssignStmt:
		return len(parent.Lhs) == len(parent.Rhs)
	case *ast.ValueSpec:
		return len(parent.Names) == len(parent.Values)
	case *ast.ReturnStmt:
		signature, _ := functionAround(around)
		return signature.Results.NumFields() == len(parent.Results)
	}
	_, several := f.info.Types[call].Type.(*types.Tuple)
	return !several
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
