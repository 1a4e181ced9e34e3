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

// This file finds what a test calls an object, its client and its context.

// object is an API object as a test names it on a line.
type object struct {
	kind *types.Named
	line int
	// naming is its key, or else the object itself.
	naming ast.Expr
}

func (f File) callsOn(line int) (calls []*ast.CallExpr) {
	for call := range typed.All[*ast.CallExpr](f.Tree) {
		if f.Line(call.Lparen) == line {
			calls = append(calls, call)
		}
	}
	return calls
}

// kindOf returns the type of an API object, or of a pointer to one, if that has a name. Otherwise it returns nil.
func kindOf(t types.Type, name string) *types.Named {
	if pointer, ok := types.Unalias(t).(*types.Pointer); ok {
		t = pointer.Elem()
	}
	named, _ := types.Unalias(t).(*types.Named)
	if named == nil || named.Obj().Name() != name || !typed.IsObject(named) {
		return nil
	}
	return named
}

// typeOfKind returns the first type of that name that the file uses for an API object, or nil.
func (f File) typeOfKind(name string) *types.Named {
	for e := range typed.All[ast.Expr](f.Tree) {
		if t := f.Info.TypeOf(e); t != nil && kindOf(t, name) != nil {
			return kindOf(t, name)
		}
	}
	return nil
}

// objectsOn returns the arguments on some lines that may name an object of a kind, and that mean the same at a position.
func (f File) objectsOn(lines []int, kind string, at token.Pos) (objects []object) {
	for _, line := range lines {
		for _, call := range f.callsOn(line) {
			r, isRequest := f.RequestOf(call)
			for _, argument := range call.Args {
				t := f.Info.TypeOf(argument)
				o := object{kindOf(t, kind), line, argument}
				if isKey(t) {
					o.kind = f.typeOfKind(kind)
				}
				// What a Get fills may have no name yet.
				filled := isRequest && r.Reads() && argument == r.Object
				if o.kind != nil && !filled && f.visible(argument, at) && !f.EffectsOf(argument).Touches() {
					objects = append(objects, o)
				}
			}
		}
	}
	return objects
}

func isKey(t types.Type) bool {
	return t != nil && types.TypeString(types.Unalias(t), nil) == "k8s.io/apimachinery/pkg/types.NamespacedName"
}

// keyOf returns an object's key. An object that is written out in a call gets a variable, if that is in the same block.
func (w *poll) keyOf(o object) string {
	text := w.source(o.naming)
	if isKey(w.Info.TypeOf(o.naming)) {
		return text
	}
	if _, isPointer := w.Info.TypeOf(o.naming).(*types.Pointer); !isPointer {
		text = "&" + text
	}
	s := w.statementOf(o.naming)
	address, _ := o.naming.(*ast.UnaryExpr)
	if address != nil && w.Root(address.X) == nil && s.End() <= w.at && typed.Within(w.at, w.Parent(s)) {
		kind := o.kind.Obj().Name()
		name := freeName(strings.ToLower(kind[:1])+kind[1:], w.Parent(s))
		start, _ := w.span(s)
		w.insert(start, fmt.Sprintf("%s := %s\n", name, text))
		w.replace(o.naming, name)
		text = name
	}
	return fmt.Sprintf("%sObjectKeyFromObject(%s)", w.use(clientPath, w.at), text)
}

// isReader reports whether a value reads as controller-runtime's clients and caches do.
func isReader(t types.Type) bool {
	get, _, _ := types.LookupFieldOrMethod(t, true, nil, "Get")
	method, _ := get.(*types.Func)
	return method != nil && method.Signature().Params().Len() > 1 && isKey(method.Signature().Params().At(1).Type())
}

// nearest returns the argument or receiver of some sort that is nearest to a line, and that means the same at a
// position. It returns "" if there is none.
func (f File) nearest(line int, at token.Pos, wanted func(types.Type) bool) (text string) {
	distance := 0
	for call := range typed.All[*ast.CallExpr](f.Tree) {
		operands := slices.Clone(call.Args)
		if method, ok := call.Fun.(*ast.SelectorExpr); ok && f.Info.Selections[method] != nil {
			operands = append(operands, method.X)
		}
		own := max(f.Line(call.Lparen)-line, line-f.Line(call.Lparen))
		for _, e := range operands {
			if t := f.Info.TypeOf(e); (text == "" || own < distance) && t != nil && wanted(t) && f.visible(e, at) {
				text, distance = f.source(e), own
			}
		}
	}
	return text
}

func (f File) clientNear(line int, at token.Pos) string { return f.nearest(line, at, isReader) }

func (w *poll) contextAt(line int) string {
	isContext := func(t types.Type) bool { return typed.HasMethod(t, "Deadline") && typed.HasMethod(t, "Done") }
	if text := w.nearest(line, w.at, isContext); text != "" {
		return text
	}
	return w.use("context", w.at) + "Background()"
}
