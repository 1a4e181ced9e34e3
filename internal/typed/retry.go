package typed

import (
	"go/ast"
	"slices"
	"strings"
)

// Retry is a call that runs a function until that succeeds.
type Retry struct {
	Call *ast.CallExpr
	// Name is such as "Eventually".
	Name string
	// Polled is the function or, for Gomega, perhaps a plain value.
	Polled ast.Expr
	// Gomega says that it is Gomega's, and OnError that it is client-go's, which goes on only after an error.
	Gomega, OnError bool
}

const gomega = "github.com/onsi/gomega"

// RetryOf knows client-go's retry, apimachinery's wait, and the Eventually of Gomega and of testify.
func (p *Package) RetryOf(call *ast.CallExpr) (Retry, bool) {
	r := Retry{Call: call}
	lastFunction := func() ast.Expr {
		for _, argument := range slices.Backward(call.Args) {
			if p.isFunction(argument) {
				return argument
			}
		}
		return nil
	}
	wait := p.CalleeIn(call, "k8s.io/apimachinery/pkg/util/wait")
	switch {
	case strings.HasPrefix(p.CalleeIn(call, gomega), "Eventually"):
		r.Gomega = true
		arguments := call.Args
		if strings.HasSuffix(p.CalleeIn(call, gomega), "WithOffset") && len(arguments) > 1 {
			arguments = arguments[1:]
		}
		if len(arguments) > 1 && HasMethod(p.Info.TypeOf(arguments[0]), "Deadline") {
			arguments = arguments[1:]
		}
		if len(arguments) > 0 {
			r.Polled = arguments[0]
		}
	case slices.Contains([]string{"RetryOnConflict", "OnError"}, p.CalleeIn(call, "k8s.io/client-go/util/retry")):
		r.OnError, r.Polled = true, lastFunction()
	case strings.HasPrefix(wait, "Poll"), strings.HasPrefix(wait, "ExponentialBackoff"), strings.HasPrefix(p.CalleeIn(call, "stretchr/testify"), "Eventually"):
		r.Polled = lastFunction()
	}
	if r.Polled == nil {
		return r, false
	}
	r.Name = p.CalleeIn(call, "")
	return r, true
}

// RetryAround returns the retry whose function literal holds a node, with no other function between them.
func (p *Package) RetryAround(node ast.Node) (Retry, bool) {
	function := p.FunctionAround(node)
	if call, ok := p.parents[function.Node].(*ast.CallExpr); ok {
		r, found := p.RetryOf(call)
		return r, found && r.Polled == function.Node
	}
	return Retry{}, false
}

// Assertion is one of Gomega's, from Expect or Eventually to Should.
type Assertion struct {
	// Start is the call of Expect or Eventually, and End that of To or Should.
	Start, End *ast.CallExpr
	Subject    ast.Expr
	// Waits is set for Eventually and Consistently.
	Waits bool
	// Receiver is the Gomega that it is made with, or nil for the global one.
	Receiver ast.Expr
}

// AssertionOf takes the call that begins one.
func (p *Package) AssertionOf(call *ast.CallExpr) (Assertion, bool) {
	name, withOffset := strings.CutSuffix(p.CalleeIn(call, gomega), "WithOffset")
	a := Assertion{Start: call, Waits: name == "Eventually" || name == "Consistently"}
	if !a.Waits && name != "Expect" && name != "Ω" || len(call.Args) == 0 {
		return a, false
	}
	a.Subject = call.Args[0]
	if withOffset && len(call.Args) > 1 {
		a.Subject = call.Args[1]
	}
	if method, ok := call.Fun.(*ast.SelectorExpr); ok && p.Info.Selections[method] != nil {
		a.Receiver = method.X
	}
	for a.End = call; ; {
		method, _ := p.parents[a.End].(*ast.SelectorExpr)
		next, ok := p.parents[method].(*ast.CallExpr)
		if method == nil || !ok {
			return a, a.End != call && len(a.End.Args) > 0
		}
		a.End = next
	}
}

// WantsSuccess reports whether an assertion is that its subject is no error, or is true.
func (p *Package) WantsSuccess(a Assertion) bool {
	matcher, _ := a.End.Args[0].(*ast.CallExpr)
	if matcher == nil {
		return false
	}
	name := p.CalleeIn(matcher, gomega)
	if strings.Contains(p.CalleeIn(a.End, gomega), "Not") {
		return name == "HaveOccurred"
	}
	return name == "Succeed" || name == "BeNil" || name == "BeTrue"
}

// GomegaOf returns the name of a function's Gomega parameter, or "".
func (p *Package) GomegaOf(function Function) string {
	for _, field := range function.Type.Params.List {
		if name, path := nameOf(p.Info.TypeOf(field.Type)); name == "Gomega" && strings.HasPrefix(path, gomega) && len(field.Names) > 0 {
			return field.Names[0].Name
		}
	}
	return ""
}

// Fails reports whether a call fails a test outright, or is an assertion of testify's.
func (p *Package) Fails(call *ast.CallExpr) bool {
	name := p.CalleeIn(call, "")
	own := p.CalleeIn(call, "testing") != "" || p.CalleeIn(call, "onsi/ginkgo") != ""
	return own && (strings.HasPrefix(name, "Fatal") || strings.HasPrefix(name, "Error") || strings.HasPrefix(name, "Fail") && name != "Failed") ||
		p.CalleeIn(call, "stretchr/testify") != "" && name != "New"
}
