package rewrite

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strconv"
	"strings"

	"github.com/flakekit/flakekit/internal/code/typed"
)

// This file mends a retry that is right, and that a busy rival outlasts.

// MergePatch has an update in a retry send only what it changes, with no resourceVersion. If the retry is then of no
// use, it is taken away.
func (f File) MergePatch(call *ast.CallExpr) ([]Edit, error) {
	w, err := f.writeOf(call)
	retry, retried := f.RetryAround(call)
	_, direct := f.RequestOf(call)
	switch {
	case err != nil:
		return nil, err
	case !retried || !direct || !w.Updates() || !typed.HasMethod(w.obj.Type(), "DeepCopy"):
		return nil, f.cannot(call, "is no update in a retry that could become a patch")
	}
	function, own := f.FunctionAround(call), f.statementOf(call)
	body := function.Body.List
	read := slices.IndexFunc(body, func(s ast.Stmt) bool { return f.EffectsOf(s).Reads && f.Mentions(s, w.obj) })
	change := read + 1 + slices.IndexFunc(body[read+1:], func(s ast.Stmt) bool { return f.Mentions(s, w.obj) })
	if read < 0 || change == read || body[change].Pos() >= own.Pos() || !slices.Contains(body, own) {
		return nil, f.cannot(call, "doesn't follow a read and a change of %s in the same function", w.obj.Name())
	}

	if list := f.listIn(body[change:slices.Index(body, own)], w.obj); list != nil {
		return nil, f.cannot(list, "may change a list, which a merge patch would replace with all that a rival has put there")
	}
	if options, ok := call.Args[len(call.Args)-1].(*ast.CompositeLit); w.Clientset && (!ok || len(options.Elts) > 0) {
		return nil, f.cannot(call, "has options that a patch would lack")
	}

	p, at := f.begin(), call.Pos()
	inner := f.begin() // The edits of the retry's body. Imports go into p.
	before, client := freeName("before", function.Node), p.use(clientPath, at)
	start, _ := f.span(body[change])
	inner.insert(start, fmt.Sprintf("%s := %s.DeepCopy()\n", before, w.obj.Name()))
	unwrapped := f.canUnwrap(retry, function)
	if w.Clientset {
		failed, err := p.onError(function, "", "err")
		if err != nil {
			return nil, err
		}
		if unwrapped != nil {
			failed = p.noError(*unwrapped, "err")
		}
		data, subresource := freeName("patch", function.Node), ""
		if w.Method == "UpdateStatus" {
			subresource = `, "status"`
		}
		start, _ := f.span(own)
		inner.insert(start, fmt.Sprintf("%s, err := %sMergeFrom(%s).Data(%s)\n%s\n", data, client, before, f.source(w.Object), failed))
		inner.replace(call, fmt.Sprintf("%s.Patch(%s, %s.GetName(), %sMergePatchType, %s, %sPatchOptions{}%s)",
			f.source(w.Client), f.source(w.Context), w.obj.Name(), p.use("k8s.io/apimachinery/pkg/types", at), data, p.useAs("metav1", metaPath, at), subresource))
	} else {
		inner.replace(call.Fun.(*ast.SelectorExpr).Sel, "Patch")
		inner.insert(f.offset(w.Object.End()), fmt.Sprintf(", %sMergeFrom(%s)", client, before))
	}
	if unwrapped == nil {
		return append(p.edits, inner.edits...), nil
	}
	p.unwrap(*unwrapped, function, inner.edits)
	return p.edits, nil
}

// listIn returns an expression of some statements that is a list, or that hands all of an object to a function. It
// returns nil if there is none.
func (f File) listIn(statements []ast.Stmt, obj *types.Var) ast.Expr {
	for _, s := range statements {
		for e := range typed.All[ast.Expr](s) {
			call, _ := f.Parent(e).(*ast.CallExpr)
			t := f.Info.TypeOf(e)
			if t == nil {
				continue
			}
			_, isList := t.Underlying().(*types.Slice)
			if isList || call != nil && slices.Contains(call.Args, e) && f.Root(e) == obj && typed.Refers(t) {
				return e
			}
		}
	}
	return nil
}

// returnedError returns the expression that a statement of a retry's body returns if it is an error, or nil.
func (f File) returnedError(s ast.Stmt) ast.Expr {
	if last, ok := s.(*ast.ReturnStmt); ok && len(last.Results) == 1 {
		return last.Results[0]
	}
	check, _ := s.(*ast.IfStmt)
	if check == nil || check.Else != nil || len(check.Body.List) != 1 || !isReturn(check.Body.List[0]) {
		return nil
	}
	returned := f.returnedError(check.Body.List[0])
	if returned == nil || f.source(check.Cond) != f.source(returned)+" != nil" {
		return nil
	}
	if check.Init == nil {
		return returned
	}
	if init, ok := check.Init.(*ast.AssignStmt); ok && len(init.Lhs) == 1 {
		return init.Rhs[0]
	}
	return nil
}

// canUnwrap returns the assertion that client-go's retry succeeds, if the retry's body can take its place. Otherwise it
// returns nil.
func (f File) canUnwrap(retry typed.Retry, function typed.Function) *typed.Assertion {
	s := f.statementOf(retry.Call)
	a, asserts := f.assertionIn(s)
	if !retry.OnError || !asserts || a.Subject != retry.Call || !f.WantsSuccess(a) || !typed.Within(function.Pos(), s) {
		return nil
	}
	for _, inside := range function.Body.List {
		if f.returnedError(inside) == nil && len(slices.Collect(typed.All[*ast.ReturnStmt](inside))) > 0 {
			return nil
		}
	}
	others := nodesOf(slices.DeleteFunc(slices.Clone(listOf(f.Parent(s))), func(other ast.Stmt) bool { return other == s }))
	for _, name := range append(f.Info.Scopes[function.Node.(*ast.FuncLit).Type].Names(), "before", "patch") {
		if freeName(name, others...) != name {
			return nil
		}
	}
	return &a
}

func (p *patch) noError(a typed.Assertion, variable string) string {
	return fmt.Sprintf("%sExpect(%s).NotTo(%sHaveOccurred())", p.prefixOf(a), variable, p.use(gomegaPath, a.Start.Pos()))
}

// unwrap replaces an assertion with the body of its retry, after some edits of that.
func (p *patch) unwrap(a typed.Assertion, function typed.Function, edits []Edit) {
	for _, s := range function.Body.List {
		returned := p.returnedError(s)
		if returned == nil {
			continue
		}
		opening, closing := p.prefixOf(a)+"Expect(", fmt.Sprintf(").To(%sSucceed())", p.use(gomegaPath, s.Pos()))
		if _, isVariable := returned.(*ast.Ident); isVariable {
			opening, closing, _ = strings.Cut(p.noError(a, "\x00"), "\x00")
		}
		edits = append(edits, Edit{p.offset(s.Pos()), p.offset(returned.Pos()), opening}, Edit{p.offset(returned.End()), p.offset(s.End()), closing})
	}
	s := p.statementOf(a.Start)
	p.replace(s, strings.TrimSpace(p.edited(p.offset(function.Body.Lbrace)+1, p.offset(function.Body.Rbrace), edits)))
	p.dropImports(s.Pos(), function.Pos())
}

// dropImports removes those that are used only between two positions.
func (p *patch) dropImports(from, to token.Pos) {
	for _, spec := range p.Tree.Imports {
		path, _ := strconv.Unquote(spec.Path.Value)
		name := p.Info.PkgNameOf(spec)
		inside, outside := false, path == gomegaPath
		for used := range typed.All[*ast.Ident](p.Tree) {
			if name != nil && p.Info.Uses[used] == name {
				between := from <= used.Pos() && used.Pos() < to
				inside, outside = inside || between, outside || !between
			}
		}
		if inside && !outside {
			start := strings.LastIndexByte(p.Text[:p.offset(spec.Pos())], '\n')
			p.edits = append(p.edits, Edit{Start: start, End: p.offset(spec.End())})
		}
	}
}

// Persist gives client-go's retry around a write five seconds.
func (f File) Persist(call *ast.CallExpr) ([]Edit, error) {
	retry, retried := f.RetryAround(call)
	if !retried || !retry.OnError {
		return nil, f.cannot(call, "is in no retry whose attempts could be raised")
	}
	p := f.begin()
	p.replace(retry.Call.Args[0], p.patientBackoff(call.Pos()))
	return p.edits, nil
}
