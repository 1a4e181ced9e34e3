package rewrite

import (
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"slices"
	"strings"

	"github.com/flakekit/flakekit/internal/code/typed"
)

// check is an assertion, with the statements that get what it looks at.
type check struct {
	// statements come one after another, and end with the assertion's.
	statements []ast.Stmt
	// reread is a read that is to come first, as the one that it depends on is inside an earlier wait.
	reread *ast.CallExpr
}

// CheckOn returns the statement whose assertion reports a failure on a line, or nil.
func (f File) CheckOn(line int) (found ast.Stmt) {
	for call := range typed.All[*ast.CallExpr](f.Tree) {
		a, asserts := f.AssertionOf(call)
		switch {
		case asserts && f.Line(a.Start.Pos()) <= line && line <= f.Line(a.End.Lparen), f.Fails(call) && f.Line(call.Lparen) == line:
			found = f.statementOf(call)
			if outer, ok := f.Parent(f.Parent(found)).(*ast.IfStmt); ok && !asserts && f.onlyFails(outer) {
				found = outer
			}
		}
	}
	return found
}

// onlyFails reports whether an if does nothing but fail the test.
func (f File) onlyFails(s *ast.IfStmt) bool {
	if s.Else != nil || len(s.Body.List) != 1 {
		return false
	}
	inner, _ := s.Body.List[0].(*ast.ExprStmt)
	if inner == nil {
		return false
	}
	call, ok := inner.X.(*ast.CallExpr)
	return ok && f.Fails(call) && f.CalleeIn(call, "testify") == ""
}

func (f File) assertionIn(s ast.Stmt) (typed.Assertion, bool) {
	if inner, ok := s.(*ast.ExprStmt); ok {
		for call := range typed.All[*ast.CallExpr](inner) {
			if a, ok := f.AssertionOf(call); ok && a.End == inner.X {
				return a, true
			}
		}
	}
	return typed.Assertion{}, false
}

// Wait turns a check into a wait for the same thing. resend allows for a check that a write succeeds.
func (f File) Wait(s ast.Stmt, resend bool) ([]Edit, error) {
	a, isGomega := f.assertionIn(s)
	e, p := f.EffectsOf(s), f.begin()
	switch _, waits := f.RetryAround(s); {
	case isGomega && strings.HasPrefix(f.CalleeIn(a.Start, ""), "Consistently"):
		return f.awaitFirst(s, a)
	case isGomega && a.Waits && f.PollCall(a.Subject) != nil:
		return f.PollCall(a.Subject), nil
	case waits || isGomega && a.Waits:
		return nil, f.cannot(s, "waits already")
	case e.Writes > 0 && resend && isGomega && e.Writes == 1 && f.WantsSuccess(a) && typed.IsError(f.Info.TypeOf(a.Subject)):
		p.replace(a.Start, p.eventually(p.prefixOf(a), fmt.Sprintf("func() error { return %s }", f.source(a.Subject)), s.Pos()))
		p.shouldForTo(a)
		return p.edits, nil
	case e.Writes > 0:
		return nil, f.cannot(s, "writes as well as checks, and a wait would repeat that")
	case usesChannel(s):
		return nil, f.cannot(s, "takes from a channel, and a wait would take more")
	}
	c, err := f.checkOf(s)
	switch {
	case err != nil:
	case isGomega:
		err = p.waitWithGomega(c, a)
	case p.fitsTestify(c):
		p.waitWithTestify(s)
	default:
		err = p.pollFirst(c)
	}
	return p.edits, err
}

// PollCall wraps what a wait is given in a function, if that is the plain result of a call which only
// reads from the server. Otherwise it returns nil.
func (f File) PollCall(polled ast.Expr) []Edit {
	call, isCall := ast.Unparen(polled).(*ast.CallExpr)
	if !isCall {
		return nil
	}
	result, e := f.Info.TypeOf(call), f.EffectsOf(call)
	_, isBasic := result.(*types.Basic)
	if !isBasic && !typed.IsError(result) || !e.Reads || e.Writes > 0 || e.Waits || e.Lasting {
		return nil
	}
	p := f.begin()
	p.replace(polled, fmt.Sprintf("func() %s { return %s }", result, f.source(call)))
	return p.edits
}

// checkOf goes back from an assertion to the reads of what it looks at.
func (f File) checkOf(s ast.Stmt) (check, error) {
	list := listOf(f.Parent(s))
	last := slices.Index(list, s)
	c := check{statements: []ast.Stmt{s}}
	wanted := map[*types.Var]bool{}
	want := func(s ast.Stmt) {
		e := f.EffectsOf(s)
		for _, v := range f.Uses(s) {
			wanted[v] = !e.Refreshed[v] && !typed.Within(v.Pos(), s) && !slices.Contains(f.lookedInto(s), v)
		}
	}
	want(s)
	for i := last - 1; i >= 0; i-- {
		earlier := list[i]
		e := f.EffectsOf(earlier)
		fills := f.filled(earlier, wanted)
		if len(fills) > 0 && f.waits(earlier) {
			c.reread = f.readIn(earlier, fills, s.Pos())
		}
		if e.Writes > 0 || e.Lasting || f.waits(earlier) || f.sleeps(earlier) && len(fills) > 0 || f.setsGoing(earlier, fills) {
			break
		}
		if len(fills) == 0 {
			continue
		}
		want(earlier)
		if e.Touches() {
			c.statements = list[i : last+1]
			if !slices.ContainsFunc(keys(wanted), func(v *types.Var) bool { return typed.IsObject(v.Type()) && f.readSince(v, list[:i]) }) {
				break
			}
		}
	}
	if c.reread != nil {
		c.statements = f.derivations(list[:last+1], c.statements, c.reread)
	}
	if e := f.EffectsOf(nodesOf(c.statements)...); c.reread == nil && !e.Touches() && f.lookedInto(s) == nil {
		return c, f.cannot(s, "looks at nothing that could be read again just before it")
	}
	for _, inside := range c.statements {
		if jump := f.jumpOut(inside); jump != nil || isReturn(inside) {
			return c, f.cannot(inside, "leaves the block, which it couldn't from inside a wait")
		}
		for v, changed := range f.EffectsOf(inside).Changed {
			if changed && f.lookup(v.Name(), c.statements[0].Pos()) == v && f.accumulates(inside, v) {
				return c, f.cannot(inside, "changes %s, and a wait would repeat that", v.Name())
			}
		}
	}
	return c, nil
}

func isReturn(s ast.Stmt) bool {
	_, ok := s.(*ast.ReturnStmt)
	return ok
}

func keys(set map[*types.Var]bool) (all []*types.Var) {
	for v, in := range set {
		if in {
			all = append(all, v)
		}
	}
	return all
}

// accumulates reports whether a statement does more to a variable than give it a new value.
func (f File) accumulates(s ast.Stmt, v *types.Var) bool {
	assignment, ok := s.(*ast.AssignStmt)
	return !ok || assignment.Tok != token.ASSIGN && assignment.Tok != token.DEFINE || slices.ContainsFunc(assignment.Rhs, func(e ast.Expr) bool { return f.Mentions(e, v) })
}

// filled returns those of the wanted variables that a statement gives a value.
func (f File) filled(s ast.Stmt, wanted map[*types.Var]bool) (filled []*types.Var) {
	e := f.EffectsOf(s)
	for _, v := range keys(wanted) {
		if e.Refreshed[v] || e.Changed[v] || typed.Within(v.Pos(), s) {
			filled = append(filled, v)
		}
	}
	return filled
}

// readSince reports whether the last of some statements reads an object, with nothing but reads after it.
func (f File) readSince(v *types.Var, statements []ast.Stmt) bool {
	for _, s := range slices.Backward(statements) {
		e := f.EffectsOf(s)
		if e.Writes > 0 || e.Refreshed[v] {
			return e.Writes == 0 && e.Reads
		}
	}
	return false
}

// derivations extends a check back to the statements that compute something for it from the object that is read again.
func (f File) derivations(list, statements []ast.Stmt, read *ast.CallExpr) []ast.Stmt {
	first := len(list) - len(statements)
	for i := first - 1; i >= 0 && list[i].Pos() > read.End(); i-- {
		for name, v := range f.Uses(list[i]) {
			if f.Info.Defs[name] != nil && slices.ContainsFunc(list[first:], func(s ast.Stmt) bool { return f.Mentions(s, v) }) {
				first = i
			}
		}
	}
	return list[first:]
}

func (f File) waits(s ast.Stmt) bool {
	for call := range typed.All[*ast.CallExpr](s) {
		a, asserts := f.AssertionOf(call)
		_, retries := f.RetryOf(call)
		if retries || asserts && a.Waits || f.Callee(call) != nil && f.EffectsOfCall(call).Waits {
			return true
		}
	}
	return false
}

func (f File) sleeps(s ast.Stmt) bool {
	for call := range typed.All[*ast.CallExpr](s) {
		if f.CalleeIn(call, "time") == "Sleep" {
			return true
		}
	}
	return false
}

// lookedInto returns the variables, such as a fake, on which a statement calls a method whose result can change.
func (f File) lookedInto(s ast.Stmt) (variables []*types.Var) {
	for call := range typed.All[*ast.CallExpr](s) {
		if method, ok := call.Fun.(*ast.SelectorExpr); ok && f.Info.Selections[method] != nil && f.CalleeIn(call, "onsi/") == "" && !f.Fails(call) {
			if v := f.Root(method.X); v != nil && !typed.IsObject(v.Type()) && (typed.Refers(v.Type()) || f.CalleeIn(call, "sync") != "") {
				variables = append(variables, v)
			}
		}
	}
	return variables
}

// setsGoing reports whether a statement does something for its effect, which a wait must not repeat. fills are the
// variables that it gives a check.
func (f File) setsGoing(s ast.Stmt, fills []*types.Var) bool {
	e := f.EffectsOf(s)
	_, alone := s.(*ast.ExprStmt)
	return usesChannel(s) || alone && len(fills) == 0 && !e.Asserts && (e.Opaque || e.Mutates)
}

func usesChannel(s ast.Stmt) bool {
	for node := range ast.Preorder(s) {
		switch node := node.(type) {
		case *ast.GoStmt, *ast.SendStmt, *ast.SelectStmt:
			return true
		case *ast.UnaryExpr:
			if node.Op == token.ARROW {
				return true
			}
		}
	}
	return false
}

// readIn returns a call inside a wait that reads one of those objects, returns only an error, and
// can be made at another position. It is nil if there is none.
func (f File) readIn(wait ast.Node, objects []*types.Var, at token.Pos) *ast.CallExpr {
	for call := range typed.All[*ast.CallExpr](wait) {
		e := f.EffectsOfCall(call)
		reads := e.Reads && e.Writes == 0 && !e.Waits && slices.ContainsFunc(objects, func(v *types.Var) bool { return e.Refreshed[v] })
		if reads && f.visible(call, at) && f.returnsError(f.Info.TypeOf(call)) {
			return call
		}
	}
	return nil
}

// returnsError is true for an error, and for a function that takes nothing and returns one.
func (f File) returnsError(t types.Type) bool {
	if signature, ok := t.Underlying().(*types.Signature); ok {
		return signature.Params().Len() == 0 && signature.Results().Len() == 1 && typed.IsError(signature.Results().At(0).Type())
	}
	return typed.IsError(t)
}

func (f File) rereading(call *ast.CallExpr) string {
	if typed.IsError(f.Info.TypeOf(call)) {
		return f.source(call)
	}
	return f.source(call) + "()"
}

// prefixOf returns what comes before the name of an assertion's Expect, such as "g.".
func (p *patch) prefixOf(a typed.Assertion) string {
	return strings.TrimSuffix(p.source(a.Start.Fun), p.CalleeIn(a.Start, ""))
}

func (p *patch) shouldForTo(a typed.Assertion) {
	verb := "Should"
	if strings.Contains(p.CalleeIn(a.End, ""), "Not") {
		verb = "ShouldNot"
	}
	p.replace(a.End.Fun.(*ast.SelectorExpr).Sel, verb)
}

// hoist declares, before a wait, the variables that its statements declare and that later code uses.
func (p *patch) hoist(statements []ast.Stmt) (declarations string, edits []Edit, err error) {
	last := statements[len(statements)-1]
	usedLater := func(v *types.Var) bool {
		for name, used := range p.Uses(p.Parent(last)) {
			if used == v && name.Pos() > last.End() {
				return true
			}
		}
		return false
	}
	for _, s := range statements {
		var declared []*types.Var
		for name, v := range p.Uses(s) {
			if p.Info.Defs[name] != nil && p.lookup(name.Name, last.End()) == v {
				declared = append(declared, v)
			}
		}
		if !slices.ContainsFunc(declared, usedLater) {
			continue
		}
		assignment, ok := s.(*ast.AssignStmt)
		if !ok {
			return "", nil, p.cannot(s, "declares a variable that is used after the check")
		}
		for _, v := range declared {
			declarations += fmt.Sprintf("var %s %s\n", v.Name(), p.typeName(v.Type(), s.Pos()))
		}
		edits = append(edits, Edit{p.offset(assignment.TokPos), p.offset(assignment.TokPos) + len(":="), "="})
	}
	return declarations, edits, nil
}

func (p *patch) waitWithGomega(c check, last typed.Assertion) error {
	first := c.statements[0]
	declarations, edits, err := p.hoist(c.statements)
	if err != nil {
		return err
	}
	g := p.gomegaName(c.statements)
	for _, s := range c.statements {
		for call := range typed.All[*ast.CallExpr](s) {
			a, asserts := p.AssertionOf(call)
			if asserts {
				edits = append(edits, Edit{p.offset(call.Fun.Pos()), p.offset(call.Fun.End()), g + "." + p.CalleeIn(a.Start, "")})
			} else if p.EffectsOfCall(call).Asserts {
				return p.cannot(call, "can fail the test by itself, which would end a wait at its first try")
			}
		}
	}
	gomega := p.use(gomegaPath, first.Pos())
	start, _ := p.span(first)
	_, end := p.span(c.statements[len(c.statements)-1])
	body := strings.TrimSpace(p.edited(start, end, edits))
	if c.reread != nil {
		body = fmt.Sprintf("%s.Expect(%s).To(%sSucceed())\n%s", g, p.rereading(c.reread), gomega, body)
	}
	wait := p.eventually(p.prefixOf(last), fmt.Sprintf("func(%s %sGomega) {\n%s\n}", g, gomega, body), first.Pos())
	p.edits = append(p.edits, Edit{start, end, fmt.Sprintf("%s%s.Should(%sSucceed())\n", declarations, wait, gomega)})
	return nil
}

// gomegaName returns the name for the Gomega of a wait around some statements. It is g, unless they have that
// name for anything but a Gomega that they assert with.
func (f File) gomegaName(statements []ast.Stmt) string {
	for _, s := range statements {
		for name := range typed.All[*ast.Ident](s) {
			method, _ := f.Parent(name).(*ast.SelectorExpr)
			if name.Name == "g" && (method == nil || !typed.HasMethod(f.Info.TypeOf(name), "Expect")) {
				return freeName("g", nodesOf(statements)...)
			}
		}
	}
	return "g"
}

// awaitFirst has a Consistently begin only once its condition holds.
func (f File) awaitFirst(s ast.Stmt, a typed.Assertion) ([]Edit, error) {
	if f.EffectsOf(s).Writes > 0 {
		return nil, f.cannot(s, "writes as well as checks, and a wait would repeat that")
	}
	p := f.begin()
	start, _ := f.span(s)
	wait := p.eventually(p.prefixOf(a), f.source(a.Subject), s.Pos())
	// The function may need the context and the arguments. The times are those of the check that follows.
	for _, argument := range a.Start.Args {
		if argument != a.Subject && typed.HasMethod(f.Info.TypeOf(argument), "Deadline") {
			wait += fmt.Sprintf(".WithContext(%s)", f.source(argument))
		}
	}
	for _, call := range f.Chain(a.Start) {
		if name := f.CalleeIn(call, ""); name == "WithArguments" || name == "WithContext" {
			wait += "." + name + f.Text[f.offset(call.Lparen):f.offset(call.End())]
		}
	}
	p.insert(start, fmt.Sprintf("%s.%s(%s)\n", wait, f.CalleeIn(a.End, ""), f.source(a.End.Args[0])))
	return p.edits, nil
}

// Reread has a polled function begin by reading an object, with the request that last read it.
func (f File) Reread(retry typed.Retry, function typed.Function, obj *types.Var) ([]Edit, error) {
	results := f.SignatureOf(function).Results()
	givesValue := retry.Gomega && results.Len() > 0 && !typed.IsError(results.At(0).Type())
	if !givesValue && !f.WaitsForSuccess(retry) {
		return nil, f.cannot(retry.Call, "waits for an error, and a failed read might pass for that")
	}
	r, found := f.earlierRequest(obj, function.Body)
	if !found || r.Clientset || !typed.HasMethod(obj.Type(), "GetName") && r.Method != "List" {
		return nil, f.cannot(function, "has no client in sight to read %s with", obj.Name())
	}
	if err := f.checkOnlyLookedAt(obj, function); err != nil {
		return nil, err
	}
	p, read := f.begin(), f.source(r.Call)
	if !r.Reads() || !f.visible(r.Call, function.Body.Pos()) {
		read = p.get(write{Request: typed.Request{Call: r.Call, Client: r.Client, Context: r.Context, Object: r.Object}})
	}
	text, err := p.onError(function, read, "err")
	// No value that the function could return says "the read has failed" to every matcher.
	if givesValue && f.GomegaOf(function) == "" && (err != nil || !f.WaitsForSuccess(retry)) {
		g := freeName("g", function.Node)
		err = p.giveGomega(function, g)
		text = fmt.Sprintf("%s.Expect(%s).To(%sSucceed())", g, read, p.use(gomegaPath, function.Pos()))
	}
	start, _ := f.span(function.Body.List[0])
	p.insert(start, onItsOwnLines(f, start, f.keepPolling(function.Body, text)+"\n"))
	return p.edits, err
}

// checkOnlyLookedAt makes sure that obj is never compared with another object, from a function on. It may be the
// one that says what is expected, and a check of it against the server's can't fail once it has been read again.
func (f File) checkOnlyLookedAt(obj *types.Var, function typed.Function) error {
	for name, v := range f.Uses(f.Tree) {
		s := f.statementOf(name)
		if v != obj || name.Pos() < function.Pos() || s == nil {
			continue
		}
		around := ast.Node(s)
		if typed.Within(name.Pos(), function.Node) {
			around = function.Node
		}
		for _, other := range f.Uses(around) {
			if other != obj && typed.IsObject(other.Type()) && len((&change{File: f, obj: other}).paths(around)) > 0 {
				return f.cannot(s, "may compare %s with %s, and which of them is the expected one can't be told", obj.Name(), other.Name())
			}
		}
	}
	return nil
}
