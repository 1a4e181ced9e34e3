package flakevet

import (
	"go/ast"
	"go/types"

	"github.com/flakekit/flakekit/internal/rewrite"
	"github.com/flakekit/flakekit/internal/typed"
)

// NoRefetch reports a retry that updates an object without reading it again. After one
// conflict, every attempt sends the same old resourceVersion.
var NoRefetch = newAnalyzer("norefetch", "report retries that update an object without reading it again", func(s subject) {
	if !s.wantsSuccess() {
		return
	}
	if call, ok := ast.Unparen(s.Polled).(*ast.CallExpr); ok && typed.IsError(s.Info.TypeOf(call)) {
		if r, updates := s.UpdateOf(call); updates {
			s.report(call, fixOf("Retry with a new read")(s.File.Retry(call, rewrite.ClientGo)),
				"%s gets the result of one update of %s, and so retries nothing: read, change and update inside a function", s.Name, types.ExprString(r.Object))
		}
	}
	for _, call := range s.ownCalls() {
		r, updates := s.UpdateOf(call)
		obj := s.Variable(r.Object)
		if updates && obj != nil && !typed.Within(obj.Pos(), s.function.Node) && !s.mayRefresh(obj) && !s.expectsRefusal(call) {
			s.report(call, fixOf("Read it again in each attempt")(s.Refetch(call)),
				"this retry never reads %s again, so after a conflict every attempt sends the same old copy", obj.Name())
		}
	}
})

// mayRefresh reports whether an attempt can give obj a newer resourceVersion.
func (s subject) mayRefresh(obj *types.Var) bool {
	e := s.EffectsOf(s.function.Body)
	return e.Opaque || e.Refreshed[obj] || e.Refreshed[s.Origin(obj)]
}

// expectsRefusal reports whether a write is in an assertion that it fails.
func (s subject) expectsRefusal(call *ast.CallExpr) bool {
	outer, _ := s.Parent(call).(*ast.CallExpr)
	if outer == nil {
		return false
	}
	a, ok := s.AssertionOf(outer)
	return ok && !s.WantsSuccess(a)
}
