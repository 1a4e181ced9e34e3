package typed

import (
	"go/ast"
	"go/token"
	"go/types"
	"regexp"
	"slices"
	"strings"
)

// Doings are what code may do, apart from the variables that it does it to.
type Doings struct {
	Reads bool
	// Writes counts the calls that may change something on the server.
	Writes int
	// Opaque says that it calls code that can't be seen, or uses a channel or a goroutine.
	Opaque bool
	// Asserts says that it can fail the test, and Aborts that a global Expect does so when a request fails.
	Asserts, Aborts bool
	// Lasting says that it changes a variable of the package, and ChangesObjects that it changes any API object in memory.
	Lasting, ChangesObjects bool
	// Mutates says that it changes a part of anything in memory, as opposed to setting a variable.
	Mutates bool
	// Waits says that it has a retry or a wait, and ReadsMemory that it uses a variable of a package.
	Waits, ReadsMemory bool
}

// Effects are what a stretch of code may do, with the functions that it calls.
type Effects struct {
	Doings
	// Refreshed holds the variables that get an object from the server, Changed those that are
	// changed in memory, and Sent those that are updated with no read before.
	Refreshed, Changed, Sent map[*types.Var]bool
	// MayChange holds those whose memory is changed, and all that they may point into.
	MayChange map[*types.Var]bool
}

// Touches reports whether it may reach the server.
func (d Doings) Touches() bool { return d.Reads || d.Writes > 0 || d.Opaque }

func (d *Doings) add(other Doings) {
	d.Reads = d.Reads || other.Reads
	d.Writes += other.Writes
	d.Opaque = d.Opaque || other.Opaque
	d.Asserts = d.Asserts || other.Asserts
	d.Aborts = d.Aborts || other.Aborts
	d.Lasting = d.Lasting || other.Lasting
	d.ChangesObjects = d.ChangesObjects || other.ChangesObjects
	d.Mutates = d.Mutates || other.Mutates
	d.Waits = d.Waits || other.Waits
	d.ReadsMemory = d.ReadsMemory || other.ReadsMemory
}

// summary is a function's Effects, by the places of its parameters. A receiver comes first.
type summary struct {
	Doings
	Refreshed, Changed, Sent, MayChange []int
	// captured has the effects on the variables of its own package, and isn't exported.
	captured Effects
}

func (*summary) AFact() {}

// walker gathers effects.
type walker struct {
	*Package
	Effects
	entered []ast.Node // the closures that it is inside
}

func (p *Package) newWalker() *walker {
	return &walker{Package: p, Effects: Effects{
		Refreshed: map[*types.Var]bool{}, Changed: map[*types.Var]bool{}, Sent: map[*types.Var]bool{}, MayChange: map[*types.Var]bool{},
	}}
}

// EffectsOf takes it that every function literal in the nodes is called.
func (p *Package) EffectsOf(nodes ...ast.Node) Effects {
	w := p.newWalker()
	for _, node := range nodes {
		w.walk(node)
	}
	return w.Effects
}

// EffectsOfCall leaves out those of the call's arguments.
func (p *Package) EffectsOfCall(call *ast.CallExpr) Effects {
	w := p.newWalker()
	w.call(call)
	return w.Effects
}

// summaryOf returns nil for a function whose code can't be seen.
func (p *Package) summaryOf(function *types.Func) *summary {
	declaration := p.functions[function]
	if s := p.summaries[function]; s != nil || declaration == nil {
		return s
	}
	s := &summary{}
	p.summaries[function] = s // A call of itself adds nothing.
	e := p.EffectsOf(declaration.Body)
	s.Doings, s.captured = e.Doings, e
	for i, parameter := range parametersOf(function.Signature()) {
		if e.Refreshed[parameter] {
			s.Refreshed = append(s.Refreshed, i)
		}
		if e.Changed[parameter] && Refers(parameter.Type()) {
			s.Changed = append(s.Changed, i)
		}
		if e.MayChange[parameter] {
			s.MayChange = append(s.MayChange, i)
		}
		if e.Sent[parameter] {
			s.Sent = append(s.Sent, i)
		}
	}
	return s
}

func parametersOf(signature *types.Signature) []*types.Var {
	all := slices.Collect(signature.Params().Variables())
	if signature.Recv() != nil {
		all = slices.Insert(all, 0, signature.Recv())
	}
	return all
}

func (w *walker) walk(root ast.Node) {
	ast.Inspect(root, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.CallExpr:
			w.call(node)
		case *ast.AssignStmt:
			w.assign(node)
		case *ast.IncDecStmt:
			w.change(node.X)
		case *ast.Ident:
			v, _ := w.Info.Uses[node].(*types.Var)
			w.ReadsMemory = w.ReadsMemory || v != nil && v.Kind() == types.PackageVar
		case *ast.GoStmt, *ast.SendStmt, *ast.SelectStmt:
			w.Opaque = true
		case *ast.UnaryExpr:
			w.Opaque = w.Opaque || node.Op == token.ARROW
		}
		return true
	})
}

// mark adds the variable that an expression is a part of, and those that it points into.
func (w *walker) mark(set map[*types.Var]bool, e ast.Expr) {
	for v := w.Root(e); v != nil && !set[v]; v = w.Origin(v) {
		set[v] = true
		if w.Changed[v] {
			w.ChangesObjects = w.ChangesObjects || IsObject(v.Type())
			w.Lasting = w.Lasting || v.Pkg() != nil && v.Parent() == v.Pkg().Scope() && !IsObject(v.Type())
		}
	}
}

var identity = regexp.MustCompile(`^(ResourceVersion|ObjectMeta)$`)

func (w *walker) assign(a *ast.AssignStmt) {
	for _, target := range a.Lhs {
		v := w.Variable(target)
		field, _ := target.(*ast.SelectorExpr)
		if star, ok := target.(*ast.StarExpr); ok && IsObject(w.Info.TypeOf(star)) {
			v = w.Root(star)
		}
		switch {
		case v != nil && IsObject(v.Type()):
			w.Refreshed[v] = true // As far as can be told, it is another copy.
		case v != nil && a.Tok == token.DEFINE, types.ExprString(target) == "_":
		case field != nil && identity.MatchString(field.Sel.Name):
			w.mark(w.Refreshed, target)
			w.Mutates = true
		default:
			w.change(target)
		}
	}
}

// change takes what is given a new value.
func (w *walker) change(target ast.Expr) {
	v := w.Variable(target)
	if v == nil {
		w.mutate(target)
		return
	}
	w.Changed[v] = true // The variable itself, and not what it points into.
	w.Lasting = w.Lasting || v.Parent() == w.Types.Scope()
}

func (w *walker) call(call *ast.CallExpr) {
	callee := w.Callee(call)
	if r, ok := w.RequestOf(call); ok {
		w.request(r)
		return
	}
	if a, ok := w.AssertionOf(call); ok {
		w.Asserts = true
		w.Aborts = w.Aborts || a.Receiver == nil && !a.Waits && w.isRequestError(a.Subject)
	}
	_, retries := w.RetryOf(call)
	w.Waits = w.Waits || retries
	w.Asserts = w.Asserts || w.Fails(call)
	for _, argument := range call.Args {
		// A function that is passed on by its name will be called.
		if _, literal := argument.(*ast.FuncLit); !literal && w.isFunction(argument) && !isCall(argument) {
			w.enter(argument, nil)
		}
	}
	switch {
	case w.Info.Types[call.Fun].IsType():
	case w.Info.Types[call.Fun].IsBuiltin():
		if name := types.ExprString(call.Fun); name == "delete" || name == "copy" || name == "clear" {
			w.mutate(call.Args[0])
		}
	case callee != nil && w.summaryOf(callee) != nil:
		w.summarized(call, callee)
	case callee != nil || w.CalleeIn(call, "onsi/ginkgo") != "":
		w.foreign(call, callee)
	case !isCall(call.Fun): // The effects of a function that returns a function include those of its result.
		w.enter(call.Fun, call)
	}
}

func isCall(e ast.Expr) bool {
	_, ok := ast.Unparen(e).(*ast.CallExpr)
	return ok
}

func (p *Package) isFunction(e ast.Expr) bool {
	t := p.Info.TypeOf(e)
	if t == nil {
		return false
	}
	_, ok := t.Underlying().(*types.Signature)
	return ok
}

// isRequestError reports whether an expression is the error of a get or an update, which may well go away.
func (p *Package) isRequestError(e ast.Expr) bool {
	if values := p.values[p.Variable(e)]; len(values) == 1 && values[0] != nil {
		e = values[0]
	}
	call, _ := ast.Unparen(e).(*ast.CallExpr)
	if call == nil {
		return false
	}
	r, ok := p.RequestOf(call)
	return ok && (r.Method == "Get" || r.Updates())
}

func (w *walker) request(r Request) {
	w.Reads = w.Reads || r.Reads()
	if !r.Reads() {
		w.Writes++
	}
	switch v := w.Root(r.Object); {
	case v == nil || strings.HasPrefix(r.Method, "Delete"):
	case r.Updates():
		w.Sent[v] = w.Sent[v] || !w.Refreshed[v]
	default:
		w.mark(w.Refreshed, r.Object)
	}
}

// enter follows a function that a variable holds. call is nil if it is only passed on.
func (w *walker) enter(e ast.Expr, call *ast.CallExpr) {
	if _, literal := ast.Unparen(e).(*ast.FuncLit); literal {
		return // The walk comes to it.
	}
	function, found := w.FunctionOf(e)
	if values := w.values[w.Variable(e)]; !found && len(values) == 1 && values[0] != nil && isCall(values[0]) {
		function, found = Function{Node: values[0]}, true
	}
	if !found {
		// A library's function that is passed on, such as apierrors.IsNotFound, is a plain one.
		name, _ := ast.Unparen(e).(*ast.SelectorExpr)
		w.Opaque = w.Opaque || name == nil || w.Info.Selections[name] != nil || w.Variable(name.Sel) != nil
		return
	}
	if slices.Contains(w.entered, function.Node) {
		return
	}
	w.entered = append(w.entered, function.Node)
	w.walk(function.Node)
	w.entered = w.entered[:len(w.entered)-1]
	if call == nil || function.Type == nil {
		return
	}
	for i, parameter := range parametersOf(w.Info.TypeOf(e).Underlying().(*types.Signature)) {
		for _, set := range []map[*types.Var]bool{w.Refreshed, w.Changed, w.Sent} {
			if set[parameter] && i < len(call.Args) && Refers(parameter.Type()) {
				w.mark(set, call.Args[i])
			}
		}
		if w.MayChange[parameter] && i < len(call.Args) {
			w.mayChange(call.Args[i])
		}
	}
}

// operands returns a call's arguments, after its receiver if it has one.
func (p *Package) operands(call *ast.CallExpr) []ast.Expr {
	if method, ok := ast.Unparen(call.Fun).(*ast.SelectorExpr); ok && p.Info.Selections[method] != nil {
		return slices.Concat([]ast.Expr{method.X}, call.Args)
	}
	return call.Args
}

func (w *walker) summarized(call *ast.CallExpr, callee *types.Func) {
	s, operands := w.summaryOf(callee), w.operands(call)
	w.add(s.Doings)
	last := len(parametersOf(callee.Signature())) - 1
	for i, operand := range operands {
		place := min(i, last) // All that a variadic parameter takes.
		if slices.Contains(s.Sent, place) && !w.Refreshed[w.Root(operand)] {
			w.mark(w.Sent, operand)
		}
		if slices.Contains(s.Refreshed, place) {
			w.mark(w.Refreshed, operand)
		}
		if slices.Contains(s.Changed, place) {
			w.mark(w.Changed, operand)
		}
		if slices.Contains(s.MayChange, place) {
			w.mayChange(operand)
		}
	}
	for v := range s.captured.MayChange {
		w.MayChange[v] = w.MayChange[v] || v.Parent() == w.Types.Scope()
	}
	for v := range s.captured.Refreshed {
		w.Refreshed[v] = w.Refreshed[v] || v.Parent() == w.Types.Scope()
	}
	for v := range s.captured.Changed {
		w.Changed[v] = w.Changed[v] || v.Parent() == w.Types.Scope()
	}
}

var (
	looking = regexp.MustCompile(`^(Get|Is|Has|Contains|Find|Index|DeepCopy$|DeepCopyObject|DeepEqual|Equal|String|Nested|ObjectKey|MergeFrom|Strategic|Marshal|Diff|Clone|Deref|To$|New|Len|Value|Cmp|Load$|R?Lock$|R?Unlock$)`)
	// inert matches the packages whose functions change none of their arguments.
	inert = regexp.MustCompile(`^(fmt|errors|strings|strconv|testing|time|context|log)$|onsi/g|testify|/klog|/logr|api/errors$|util/(wait|retry)$`)
	// outside matches those that reach what no variable of the test holds.
	outside = regexp.MustCompile(`^(os|net|io|sync|math/rand|crypto/rand)\b|prometheus|envtest|util/rand$|uuid`)
)

// foreign goes by a library's signature and names.
func (w *walker) foreign(call *ast.CallExpr, callee *types.Func) {
	if callee == nil || callee.Pkg() == nil || inert.MatchString(callee.Pkg().Path()) {
		return
	}
	operands, name := w.operands(call), callee.Name()
	receiver := callee.Signature().Recv()
	sends := strings.HasSuffix(callee.Pkg().Path(), "/komega") ||
		slices.ContainsFunc(call.Args, func(e ast.Expr) bool { return IsClient(w.Info.TypeOf(e)) })
	switch {
	case sends:
		w.Reads = true
		if !looking.MatchString(name) && !strings.HasPrefix(name, "Object") && name != "List" {
			w.Writes++
		}
	case receiver != nil && (IsClient(w.Info.TypeOf(operands[0])) || picksResource(callee)):
		return
	case outside.MatchString(callee.Pkg().Path()):
		w.Opaque = true
	case receiver != nil && types.IsInterface(receiver.Type()) && !IsObject(w.Info.TypeOf(operands[0])):
		w.Opaque = true
	}
	for i, operand := range operands {
		t := w.Info.TypeOf(operand)
		switch {
		case !Refers(t) && !(i == 0 && receiver != nil && Refers(receiver.Type())):
		case sends && IsObject(t), name == "SetResourceVersion" && i == 0, name == "DeepCopyInto" && i == 1 && IsObject(t):
			w.mark(w.Refreshed, operand)
		case sends, looking.MatchString(name), name == "DeepCopyInto" && i == 0, HasMethod(t, "Deadline"):
		case i > 0 && receiver != nil && strings.HasPrefix(name, "Set"), strings.HasSuffix(name, "Reference") && i != 1:
		default:
			w.mutate(operand)
		}
	}
}

// picksResource reports whether a method is such as a clientset's AppsV1 or Deployments.
func picksResource(method *types.Func) bool {
	results := method.Signature().Results()
	return results.Len() == 1 && IsClient(results.At(0).Type()) || strings.Contains(method.Pkg().Path(), "k8s.io/client-go/dynamic")
}
