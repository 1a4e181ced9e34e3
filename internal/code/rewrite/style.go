package rewrite

import (
	"cmp"
	"go/ast"
	"go/constant"
	"go/token"
	"go/types"
	"slices"
	"strings"
	"time"

	"github.com/flakekit/flakekit/internal/code/typed"
)

// This file finds out how a suite writes things, so that a patch reads like the code around it.

// shortestPatience is the least timeout that a new wait takes over from the suite's own.
const shortestPatience = 3 * time.Second

// patience is what a wait of Gomega's has beside its subject: further arguments, and calls such as WithTimeout.
type patience struct{ arguments, calls string }

// eventually returns the start of a wait, as far as its Should. It has the times that most waits of the file have, or
// else most of the package.
func (p *patch) eventually(prefix, subject string, at token.Pos) string {
	times, found := p.commonestPatience([]*ast.File{p.Tree}, at)
	if !found {
		times, found = p.commonestPatience(p.Files, at)
	}
	if !found && !p.hasDefaultTimeout() {
		times.arguments = ", 10*" + p.use("time", at) + "Second"
	}
	return prefix + "Eventually(" + subject + times.arguments + ")" + times.calls
}

func (f File) commonestPatience(files []*ast.File, at token.Pos) (commonest patience, found bool) {
	counts := map[patience]int{}
	for _, file := range files {
		for call := range typed.All[*ast.CallExpr](file) {
			a, asserts := f.AssertionOf(call)
			if !asserts || !strings.HasPrefix(f.CalleeIn(call, gomegaPath), "Eventually") {
				continue
			}
			times, usable := f.patienceOf(a, at)
			if usable {
				counts[times]++
			}
			if usable && (!found || counts[times] > counts[commonest]) {
				commonest, found = times, true
			}
		}
	}
	return commonest, found
}

// patienceOf returns false if a wait's times are short, or can't be written at a position.
func (f File) patienceOf(a typed.Assertion, at token.Pos) (times patience, usable bool) {
	var timeout ast.Expr
	usable = true
	spell := func(e ast.Expr) string {
		text := types.ExprString(e)
		there, err := types.Eval(f.Fset, f.Types, at, text)
		usable = usable && err == nil && types.AssignableTo(there.Type, f.Info.TypeOf(e)) && f.visible(e, at)
		return text
	}
	for _, argument := range a.Start.Args[slices.Index(a.Start.Args, a.Subject)+1:] {
		if !typed.HasMethod(f.Info.TypeOf(argument), "Deadline") {
			timeout = cmp.Or(timeout, argument)
			times.arguments += ", " + spell(argument)
		}
	}
	for _, call := range f.Chain(a.Start) {
		switch name := f.CalleeIn(call, gomegaPath); name {
		case "WithTimeout", "Within":
			timeout = call.Args[0]
			fallthrough
		case "WithPolling", "ProbeEvery":
			times.calls += "." + name + "(" + spell(call.Args[0]) + ")"
		}
	}
	if timeout == nil {
		return times, usable && f.hasDefaultTimeout()
	}
	return times, usable && !f.isShort(timeout)
}

// isShort reads a constant timeout as Gomega does: a duration, a text such as "2s", or a number of seconds.
func (f File) isShort(timeout ast.Expr) bool {
	known := f.Info.Types[timeout]
	switch {
	case known.Value == nil:
		return false
	case known.Value.Kind() == constant.String:
		d, _ := time.ParseDuration(constant.StringVal(known.Value))
		return d < shortestPatience
	}
	number, _ := constant.Float64Val(constant.ToFloat(known.Value))
	if typed.HasMethod(known.Type, "Seconds") {
		return time.Duration(number) < shortestPatience
	}
	return number < shortestPatience.Seconds()
}

func (f File) hasDefaultTimeout() bool {
	for _, file := range f.Files {
		for call := range typed.All[*ast.CallExpr](file) {
			if f.CalleeIn(call, gomegaPath) == "SetDefaultEventuallyTimeout" && f.Callee(call).Signature().Recv() == nil {
				return true
			}
		}
	}
	return false
}

// gomegaAt returns what comes before Expect in the nearest assertion of a position's declaration that could be made
// there too. It is false if there is none.
func (p *patch) gomegaAt(at token.Pos) (prefix string, found bool) {
	var distance token.Pos
	for _, declaration := range p.Tree.Decls {
		if !typed.Within(at, declaration) {
			continue
		}
		for call := range typed.All[*ast.CallExpr](declaration) {
			a, asserts := p.AssertionOf(call)
			own := max(call.Pos()-at, at-call.Pos())
			if asserts && (a.Receiver == nil || p.visible(a.Receiver, at)) && (!found || own < distance) {
				prefix, found, distance = p.prefixOf(a), true, own
			}
		}
	}
	// A spec may leave all of its assertions to helpers.
	if !found && len(p.valuesAt(at, isTest)) == 0 && importsOf(p.Package)[gomegaPath] != nil {
		return p.use(gomegaPath, at), true
	}
	return prefix, found
}

func isTest(t types.Type) bool { return typed.HasMethod(t, "Fatalf") && typed.HasMethod(t, "Helper") }

// valuesAt returns the variables of some sort that can be named at a position, the innermost first. Last come those
// that the file's imports export.
func (f File) valuesAt(at token.Pos, wanted func(types.Type) bool) (names []string) {
	var imported []string
	for scope := f.Types.Scope().Innermost(at); scope != nil && scope != types.Universe; scope = scope.Parent() {
		for _, name := range scope.Names() {
			switch object := scope.Lookup(name).(type) {
			case *types.Var:
				if f.lookup(name, at) == object && wanted(object.Type()) {
					names = append(names, name)
				}
			case *types.PkgName:
				exports := object.Imported().Scope()
				for _, export := range exports.Names() {
					if v, ok := exports.Lookup(export).(*types.Var); ok && v.Exported() && wanted(v.Type()) {
						imported = append(imported, name+"."+export)
					}
				}
			}
		}
	}
	return append(names, imported...)
}

// constantFor returns the name of a constant with some text for its value, or else that text in quotes. It looks in
// the package of an object's type, in the file's own, and in those that the file imports. fits is the type that is needed.
func (p *patch) constantFor(text string, object *types.Named, fits types.Type, at token.Pos) string {
	packages := []*types.Package{object.Obj().Pkg(), p.Types}
	for _, spec := range p.Tree.Imports {
		if name := p.Info.PkgNameOf(spec); name != nil {
			packages = append(packages, name.Imported())
		}
	}
	for _, pkg := range packages {
		var found []string
		for _, name := range pkg.Scope().Names() {
			c, ok := pkg.Scope().Lookup(name).(*types.Const)
			if ok && (pkg == p.Types || c.Exported()) && c.Val().Kind() == constant.String && constant.StringVal(c.Val()) == text && types.AssignableTo(c.Type(), fits) {
				found = append(found, name)
			}
		}
		if len(found) == 0 {
			continue
		}
		// Several kinds may have a condition of one name.
		name := found[max(0, slices.IndexFunc(found, func(name string) bool { return strings.HasPrefix(name, object.Obj().Name()) }))]
		if pkg == p.Types {
			return name
		}
		return p.useAs(importName(pkg), pkg.Path(), at) + name
	}
	return constant.MakeString(text).ExactString()
}
