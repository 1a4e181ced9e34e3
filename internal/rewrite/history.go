package rewrite

import (
	"errors"
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"slices"

	"github.com/flakekit/flakekit/internal/typed"
)

// ErrChangedByCaller is for a write of a parameter, whose change is made outside its function.
var ErrChangedByCaller = errors.New("the change is made by the function's callers")

// history is what happens to an object between the last time that it came from the server, and a write of it.
type history struct {
	// statements are in the order of running.
	statements []ast.Stmt
	// sure is how many of the last ones are run just when the write is, and as often.
	sure int
	// origin is the statement that it came from, or nil if that is in another function.
	origin ast.Stmt
}

// stepsOf returns the statements of By's function, and otherwise the statement itself.
func (f File) stepsOf(s ast.Stmt) []ast.Stmt {
	body := f.stepBody(s)
	if body == nil {
		return []ast.Stmt{s}
	}
	var steps []ast.Stmt
	for _, inner := range body.List {
		steps = append(steps, f.stepsOf(inner)...)
	}
	return steps
}

func (f File) stepBody(node ast.Node) *ast.BlockStmt {
	if s, ok := node.(*ast.ExprStmt); ok {
		node = s.X
	}
	if call, ok := node.(*ast.CallExpr); ok && f.CalleeIn(call, "onsi/ginkgo") == "By" && len(call.Args) == 2 {
		if function, ok := call.Args[1].(*ast.FuncLit); ok {
			return function.Body
		}
	}
	return nil
}

// before returns the statements that run before a node in its test or helper, the nearest first.
// The first sure of them run just when it does. top is the function that they are all in.
func (f File) before(node ast.Node) (statements []ast.Stmt, sure int, top ast.Node) {
	sure = -1
	unsure := func() {
		if sure < 0 {
			sure = len(statements)
		}
	}
	for parent := f.Parent(node); parent != nil && top == nil; node, parent = parent, f.Parent(parent) {
		if list := listOf(parent); list != nil {
			s, _ := node.(ast.Stmt)
			for _, earlier := range slices.Backward(list[:max(slices.Index(list, s), 0)]) {
				steps := f.stepsOf(earlier)
				slices.Reverse(steps)
				statements = append(statements, steps...)
			}
		}
		switch parent := parent.(type) {
		case *ast.FuncDecl:
			top = parent
		case *ast.FuncLit:
			if _, retried := f.RetryAround(parent.Body); !retried && f.stepBody(f.Parent(parent)) == nil {
				top = parent
			}
		case *ast.IfStmt:
			if node != parent.Init && node != parent.Cond {
				unsure()
				statements = append(statements, header(parent.Init)...)
			}
		case *ast.RangeStmt:
			unsure()
			statements = append(statements, header(&ast.AssignStmt{Lhs: rangeVariables(parent), Tok: token.DEFINE, Rhs: []ast.Expr{parent.X}})...)
		case *ast.ForStmt, *ast.CaseClause, *ast.CommClause:
			unsure()
		}
	}
	unsure()
	return statements, sure, top
}

func header(s ast.Stmt) []ast.Stmt {
	if assignment, ok := s.(*ast.AssignStmt); s == nil || ok && len(assignment.Lhs) == 0 {
		return nil
	}
	return []ast.Stmt{s}
}

func rangeVariables(loop *ast.RangeStmt) []ast.Expr {
	return slices.DeleteFunc([]ast.Expr{loop.Key, loop.Value}, func(e ast.Expr) bool { return e == nil })
}

// historyOf goes back from a node to where obj last came from the server.
func (f File) historyOf(obj *types.Var, node ast.Node) (h history, err error) {
	statements, sure, top := f.before(node)
	for _, s := range statements {
		e := f.EffectsOf(s)
		if e.Refreshed[obj] || e.Sent[obj] || declares(s, obj) {
			h.origin = s
			break
		}
		h.statements = append(h.statements, s)
	}
	h.sure = min(sure, len(h.statements))
	slices.Reverse(h.statements)
	switch {
	case h.origin != nil:
		return h, f.checkOrigin(obj, h.origin)
	case top != nil && typed.Within(obj.Pos(), top):
		return h, fmt.Errorf("%s is a parameter, so %w", obj.Name(), ErrChangedByCaller)
	}
	return h, f.checkElsewhere(obj, top)
}

func declares(s ast.Stmt, v *types.Var) bool {
	_, isDeclaration := s.(*ast.DeclStmt)
	return isDeclaration && typed.Within(v.Pos(), s)
}

// checkOrigin makes sure that the object left a statement just as the server had it.
func (f File) checkOrigin(obj *types.Var, origin ast.Stmt) error {
	e := f.EffectsOf(origin)
	assignment, _ := origin.(*ast.AssignStmt)
	switch {
	case e.Writes > 0:
		return nil
	case e.Changed[obj], assignment != nil && e.Reads && e.ChangesObjects:
		return f.cannot(origin, "both reads %s and changes it, so reading it again would lose that change", obj.Name())
	case e.Reads:
		return nil
	case assignment == nil || len(assignment.Rhs) != 1:
		return f.cannot(origin, "doesn't get %s from the server, so what is a change to it can't be told", obj.Name())
	}
	// It is a copy, or an item of a list.
	from := assignment.Rhs[0]
	if call, ok := from.(*ast.CallExpr); ok && f.CalleeIn(call, "") == "DeepCopy" {
		from = call.Fun.(*ast.SelectorExpr).X
	}
	other := f.Root(from)
	if other == nil || other == obj || !f.setsWhole(assignment, obj) {
		return f.cannot(origin, "doesn't get %s from the server, so what is a change to it can't be told", obj.Name())
	}
	h, err := f.historyOf(other, assignment.Rhs[0])
	if changed := slices.IndexFunc(h.statements, func(s ast.Stmt) bool { return f.EffectsOf(s).Changed[other] }); err == nil && changed >= 0 {
		return f.cannot(h.statements[changed], "changes %s, which %s is then copied from", other.Name(), obj.Name())
	}
	return err
}

func (f File) setsWhole(assignment *ast.AssignStmt, obj *types.Var) bool {
	return slices.ContainsFunc(assignment.Lhs, func(target ast.Expr) bool { return f.Variable(target) == obj })
}

// checkElsewhere is for a variable that tests share. No other function may leave a change in it unsent.
func (f File) checkElsewhere(obj *types.Var, own ast.Node) error {
	for _, file := range f.Files {
		for body := range typed.All[*ast.BlockStmt](file) {
			function := f.FunctionAround(body)
			_, retried := f.RetryAround(body)
			if function.Body != body || function.Node == own || retried || f.stepBody(f.Parent(function.Node)) != nil || !f.Mentions(body, obj) {
				continue
			}
			if unsent := f.unsentChange(obj, body, own); unsent != nil {
				return fmt.Errorf("%s leaves a change in %s that this write may be meant to send", f.Fset.Position(unsent.Pos()), obj.Name())
			}
		}
	}
	return nil
}

// unsentChange returns a statement of a function that changes obj after its last request.
func (f File) unsentChange(obj *types.Var, body *ast.BlockStmt, own ast.Node) ast.Stmt {
	for _, s := range slices.Backward(body.List) {
		e := f.EffectsOf(s)
		switch {
		case typed.Within(own.Pos(), s) || e.Refreshed[obj] || e.Sent[obj]:
			return nil
		case e.Changed[obj] && !holdsFunction(s):
			return s
		}
	}
	return nil
}

func holdsFunction(s ast.Stmt) bool {
	for range typed.All[*ast.FuncLit](s) {
		return true
	}
	return false
}
