package rewrite

import (
	"cmp"
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"slices"

	"github.com/flakekit/flakekit/internal/code/typed"
)

const (
	clientPath  = "sigs.k8s.io/controller-runtime/pkg/client"
	retryPath   = "k8s.io/client-go/util/retry"
	waitPath    = "k8s.io/apimachinery/pkg/util/wait"
	metaPath    = "k8s.io/apimachinery/pkg/apis/meta/v1"
	gomegaPath  = "github.com/onsi/gomega"
	testkitPath = "github.com/flakekit/flakekit/testkit"
)

// Style is a way to retry a write.
type Style int

// The styles.
const (
	// Testkit is testkit.Update, if the file imports that.
	Testkit Style = iota
	// ClientGo is RetryOnConflict with its usual five attempts.
	ClientGo
	// Patient gives it five seconds, as a client that reads a cache needs.
	Patient
	// Gomega is Eventually, for a module that has vendored no retry.
	Gomega
)

// write is a call that sends an object with its resourceVersion.
type write struct {
	typed.Request
	obj *types.Var
}

// WriteOn returns the call on a line that can meet a conflict, or nil.
func (f File) WriteOn(line int) (found *ast.CallExpr) {
	for call := range typed.All[*ast.CallExpr](f.Tree) {
		r, isRequest := f.RequestOf(call)
		_, updates := f.UpdateOf(call)
		if f.Line(call.Lparen) == line && (updates || isRequest && r.Method == "Patch") {
			found = call
		}
	}
	return found
}

func (f File) writeOf(call *ast.CallExpr) (write, error) {
	r, updates := f.UpdateOf(call)
	w := write{r, f.Variable(r.Object)}
	switch {
	case !updates && (r.Method != "Patch" || r.Clientset):
		return w, f.cannot(call, "sends no object that could be read again")
	case w.obj == nil:
		return w, f.cannot(call, "writes %s, which is no plain variable", f.source(r.Object))
	case f.EffectsOf(nodesOfExpressions(call.Args)...).Touches(), r.Client != nil && f.EffectsOf(r.Client).Touches():
		return w, f.cannot(call, "has arguments that a retry couldn't safely compute again")
	case r.Client != nil:
		return w, nil
	case !typed.IsError(f.Info.TypeOf(call)):
		return w, f.cannot(call, "writes through a helper that doesn't return the error")
	}
	// A helper doesn't show its client, so that of an earlier request for the object is taken.
	if read, found := f.earlierRequest(w.obj, call); found && !read.Clientset {
		w.Client, w.Context = read.Client, read.Context
		return w, nil
	}
	return w, f.cannot(call, "writes through a helper, and no client is in sight to read %s with", w.obj.Name())
}

func nodesOfExpressions(expressions []ast.Expr) (nodes []ast.Node) {
	for _, e := range expressions {
		nodes = append(nodes, e)
	}
	return nodes
}

// earlierRequest returns the last one for obj before a node, whose client can be used there too.
func (f File) earlierRequest(obj *types.Var, node ast.Node) (last typed.Request, found bool) {
	for call := range typed.All[*ast.CallExpr](f.Tree) {
		r, ok := f.RequestOf(call)
		if ok && call.End() <= node.Pos() && f.Variable(r.Object) == obj && f.visible(r.Client, node.Pos()) && f.visible(r.Context, node.Pos()) {
			last, found = r, true
		}
	}
	return last, found
}

// Retry puts a write into a retry that reads the object, and makes the change, each time.
func (f File) Retry(call *ast.CallExpr, style Style) ([]Edit, error) {
	w, err := f.writeOf(call)
	if err != nil {
		return nil, err
	}
	c, err := f.changeOf(w, call, call)
	if err != nil {
		return nil, err
	}
	p := f.begin()
	changes := p.take(c)
	outer, _ := f.Parent(call).(*ast.CallExpr)
	switch {
	case outer != nil && !w.Clientset && f.isPolledBy(outer, call):
		p.replace(call, p.attempt(w, changes))
	case w.Clientset && (style == Testkit || style == Gomega):
		err = f.cannot(call, "uses a clientset")
	case w.Clientset:
		err = p.retryClientset(w, changes, style, nodesOf(c.moved))
	case style == Testkit:
		err = p.retryWithTestkit(w, changes)
	case style == Gomega:
		err = p.retryWithGomega(w, changes)
	default:
		p.replace(call, p.onConflict(style, call.Pos(), p.attempt(w, changes)))
	}
	return p.edits, err
}

func (f File) isPolledBy(call *ast.CallExpr, e ast.Expr) bool {
	retry, ok := f.RetryOf(call)
	return ok && retry.Gomega && retry.Polled == e
}

// changeOf returns the change that a write is to send, as it stands when a node is reached. needs is as for changeIn.
func (f File) changeOf(w write, node ast.Node, needs ...ast.Node) (*change, error) {
	h, err := f.historyOf(w.obj, node)
	if err != nil {
		return nil, err
	}
	c, err := f.changeIn(h, w.obj, w.Call.Pos(), needs...)
	if err != nil {
		return nil, err
	}
	left := slices.DeleteFunc(slices.Clone(c.moved), func(s ast.Stmt) bool { return slices.Contains(c.copied, s) })
	return c, cmp.Or(f.checkAliases(w.obj, left, w.Call), f.checkMadeOnce(w, c.moved))
}

// checkMadeOnce is for a write inside a wait that may go round again after the write has landed.
func (f File) checkMadeOnce(w write, moved []ast.Stmt) error {
	if _, retried := f.RetryAround(w.Call); !retried || f.repeatable(moved, w.obj) {
		return nil
	}
	body, own := f.FunctionAround(w.Call).Body, f.statementOf(w.Call)
	after := body.List[slices.Index(body.List, own)+1:]
	if !slices.Contains(body.List, own) || slices.ContainsFunc(after, func(s ast.Stmt) bool { return !f.onlyReports(s) }) {
		return f.cannot(w.Call, "is in a wait that can go round again after it has landed, which would make its change twice")
	}
	return nil
}

// onlyReports reports whether a statement looks at nothing but errors.
func (f File) onlyReports(s ast.Stmt) bool {
	for _, v := range f.Uses(s) {
		if !typed.IsError(v.Type()) && !typed.HasMethod(v.Type(), "Expect") {
			return false
		}
	}
	return !f.EffectsOf(s).Touches()
}

func (p *patch) get(w write) string {
	object := p.source(w.Object)
	return fmt.Sprintf("%s.Get(%s, %sObjectKeyFromObject(%s), %[4]s)", p.source(w.Client), p.source(w.Context), p.use(clientPath, w.Call.Pos()), object)
}

func (p *patch) attempt(w write, changes string) string {
	return fmt.Sprintf("func() error {\nif err := %s; err != nil {\nreturn err\n}\n%sreturn %s\n}", p.get(w), changes, p.source(w.Call))
}

func (p *patch) onConflict(style Style, at token.Pos, function string) string {
	retry := p.use(retryPath, at)
	backoff := retry + "DefaultRetry"
	if style == Patient {
		backoff = p.patientBackoff(at)
	}
	return fmt.Sprintf("%sRetryOnConflict(%s, %s)", retry, backoff, function)
}

func (p *patch) patientBackoff(at token.Pos) string {
	return fmt.Sprintf("%sBackoff{Steps: 100, Duration: 50 * %sMillisecond}", p.use(waitPath, at), p.use("time", at))
}

func (p *patch) retryWithTestkit(w write, changes string) error {
	testkit, found := p.imported(testkitPath, w.Call.Pos())
	_, direct := p.RequestOf(w.Call)
	if !found || !direct || !w.Updates() || len(w.Call.Args) > 2 || w.Subresource == "SubResource" || !typed.HasMethod(p.Info.TypeOf(w.Client), "Scheme") {
		return p.cannot(w.Call, "is no update that testkit could make here")
	}
	p.replace(w.Call, fmt.Sprintf("%sUpdate%s(%s, %s, %s, func() error {\n%sreturn nil\n})",
		testkit, w.Subresource, p.source(w.Context), p.source(w.Client), p.source(w.Object), changes))
	return nil
}

func (p *patch) retryWithGomega(w write, changes string) error {
	outer, _ := p.Parent(w.Call).(*ast.CallExpr)
	if outer == nil {
		return p.cannot(w.Call, "is in no assertion")
	}
	a, ok := p.AssertionOf(outer)
	if !ok || a.Waits || !p.WantsSuccess(a) {
		return p.cannot(w.Call, "is in no assertion that it succeeds")
	}
	p.replace(a.Start, p.eventually(p.prefixOf(a), p.attempt(w, changes), w.Call.Pos()))
	p.shouldForTo(a)
	return nil
}

// getClientset returns the lines that read obj again. failed is the statement for the error in errName.
func (p *patch) getClientset(w write, errName, failed string, around ...ast.Node) string {
	latest, at := freeName("latest", append(around, w.Call)...), w.Call.Pos()
	value := latest
	if p.source(w.Object) != w.obj.Name() { // The call takes its address.
		value = "*" + latest
	}
	return fmt.Sprintf("%s, %s := %s.Get(%s, %s.GetName(), %sGetOptions{})\n%s\n%[5]s = %[8]s\n",
		latest, errName, p.source(w.Client), p.source(w.Context), w.obj.Name(), p.useAs("metav1", metaPath, at), failed, value)
}

const returnError = "if err != nil {\nreturn err\n}"

// retryClientset rewrites the assignment around the call, since the retry has only an error for its result.
func (p *patch) retryClientset(w write, changes string, style Style, moved []ast.Node) error {
	call, at := p.source(w.Call), w.Call.Pos()
	start := "func() error {\n" + p.getClientset(w, "err", returnError, moved...) + changes
	assignment, _ := p.Parent(w.Call).(*ast.AssignStmt)
	if assignment == nil || len(assignment.Lhs) != 2 {
		// Wherever the two results go, a function can stand in for the call.
		updated := freeName("updated", append(moved, w.Call)...)
		result := p.typeName(p.Info.TypeOf(w.Call).(*types.Tuple).At(0).Type(), at)
		retry := p.onConflict(style, at, fmt.Sprintf("%s%s, err = %s\nreturn err\n}", start, updated, call))
		p.replace(w.Call, fmt.Sprintf("func() (%s %s, err error) {\nerr = %s\nreturn %[1]s, err\n}()", updated, result, retry))
		return nil
	}
	result, errName := assignment.Lhs[0], p.source(assignment.Lhs[1])
	end := fmt.Sprintf("_, err = %s\nreturn err\n}", call)
	if name := p.source(result); name != "_" {
		updated := freeName("updated", append(moved, assignment)...)
		end = fmt.Sprintf("%s, err := %s\nif err == nil {\n%s = %[1]s\n}\nreturn err\n}", updated, call, name)
	}
	declaration, operator := "", "="
	if name, ok := result.(*ast.Ident); ok && name.Name != "_" && p.Info.Defs[name] != nil {
		if p.statementOf(w.Call) != assignment || name.Name == w.obj.Name() {
			return p.cannot(assignment, "declares %s where a retry can't", name.Name)
		}
		declaration = fmt.Sprintf("var %s %s\n", name.Name, p.typeName(p.Info.TypeOf(name), at))
	}
	if name, ok := assignment.Lhs[1].(*ast.Ident); ok && name.Name != "_" && p.Info.Defs[name] != nil {
		operator = ":="
	}
	p.replace(assignment, fmt.Sprintf("%s%s %s %s", declaration, errName, operator, p.onConflict(style, at, start+end)))
	return nil
}
