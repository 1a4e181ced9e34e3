package rewrite

import (
	"cmp"
	"errors"
	"fmt"
	"go/ast"
	"go/token"
	"go/types"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/flakekit/flakekit/internal/code/typed"
	"github.com/flakekit/flakekit/internal/result"
)

// mostWays bounds the patches for one wait. They differ in which variable they take for its object, or for the cache.
const mostWays = 3

// Await puts a wait before the statement on a line, or after it, and changes nothing else that the test does. naming
// has the lines at which the test names the wait's object. It returns the patches to try, the likeliest first.
func (f File) Await(line int, wait result.Wait, naming []int) (patches [][]Edit, err error) {
	s := f.outermostOn(line)
	if s == nil {
		return nil, fmt.Errorf("line %d has no statement to put a wait beside", line)
	}
	offset, end := f.span(s)
	at := s.Pos()
	if wait.After {
		offset, at = end, s.End()
	} else if heading := f.headingOf(s); heading != nil {
		offset, _ = f.span(heading)
	}
	for _, fill := range f.waysTo(wait, line, naming, at) {
		w := f.newPoll(at)
		failure := fill(w)
		var text string
		if failure == nil {
			text, failure = w.text()
		}
		err = cmp.Or(err, failure)
		w.insert(offset, onItsOwnLines(f, offset, text))
		if failure == nil && !slices.ContainsFunc(patches, func(other []Edit) bool { return slices.Equal(other, w.edits) }) {
			patches = append(patches, w.edits)
		}
	}
	if patches == nil {
		return nil, cmp.Or(err, f.cannot(s, "has nothing in sight with which to wait for %s", Describe(wait)))
	}
	return patches[:min(len(patches), mostWays)], nil
}

// Describe completes "it waits for".
func Describe(w result.Wait) string {
	return map[result.Sign]string{
		result.SignExists:    "the " + w.Kind + " to exist",
		result.SignGone:      "the " + w.Kind + " to be gone",
		result.SignFinalizer: "the " + w.Kind + "'s finalizer",
		result.SignCondition: "the " + w.Kind + "'s condition " + w.Field,
		result.SignField:     "the " + w.Kind + "'s " + w.Field,
		result.SignCached:    "the manager's cache to have the " + w.Kind,
		result.SignAccepted:  "the server to accept the create in a dry run",
		result.SignWebhook:   "the webhook server",
		result.SignSynced:    "the manager's cache to start",
	}[w.For]
}

// outermostOn returns the statement on a line or, if that is polled, the wait's.
func (f File) outermostOn(line int) (found ast.Stmt) {
	for s := range typed.All[ast.Stmt](f.Tree) {
		spans := f.Line(s.Pos()) <= line && line <= f.Line(s.End()) && f.statementOf(s) == s
		if spans && (found == nil || f.Line(s.Pos()) > f.Line(found.Pos())) {
			found = s
		}
	}
	for found != nil {
		retry, polled := f.RetryAround(found)
		if !polled || !typed.Within(found.Pos(), retry.Call) {
			break
		}
		found = f.statementOf(retry.Call)
	}
	return found
}

// headingOf returns the statement just above another, if that is a By of Ginkgo's with only a text. Otherwise it returns nil.
func (f File) headingOf(s ast.Stmt) ast.Stmt {
	list := listOf(f.Parent(s))
	if above, ok := list[max(slices.Index(list, s)-1, 0)].(*ast.ExprStmt); ok && above != s {
		if call, ok := above.X.(*ast.CallExpr); ok && f.CalleeIn(call, "onsi/ginkgo") == "By" && len(call.Args) == 1 {
			return above
		}
	}
	return nil
}

func isManager(t types.Type) bool {
	return typed.HasMethod(t, "GetWebhookServer") && typed.HasMethod(t, "GetCache")
}

// waysTo returns functions that each fill in a poll for a wait.
func (f File) waysTo(wait result.Wait, line int, naming []int, at token.Pos) (ways []func(*poll) error) {
	succeeds := func(call string) {
		ways = append(ways, func(w *poll) error {
			w.succeeds(call)
			return nil
		})
	}
	switch wait.For {
	case result.SignWebhook:
		for _, server := range f.valuesAt(at, func(t types.Type) bool { return typed.HasMethod(t, "StartedChecker") }) {
			succeeds(server + ".StartedChecker()(nil)")
		}
		for _, manager := range f.valuesAt(at, isManager) {
			succeeds(manager + ".GetWebhookServer().StartedChecker()(nil)")
		}
		return append(ways, f.dryRuns(line, at, true)...)
	case result.SignAccepted:
		return f.dryRuns(line, at, false)
	case result.SignSynced:
		for _, manager := range f.valuesAt(at, isManager) {
			ways = append(ways, func(w *poll) error {
				w.holds(fmt.Sprintf("%s.GetCache().WaitForCacheSync(%s)", manager, w.contextAt(line)))
				return nil
			})
		}
		return ways
	}
	for _, o := range f.objectsOn(naming, wait.Kind, at) {
		readers := []string{f.clientNear(o.line, at)}
		if wait.For == result.SignCached {
			readers = f.caches(at, readers[0])
		}
		for _, reader := range slices.DeleteFunc(readers, func(reader string) bool { return reader == "" }) {
			ways = append(ways, func(w *poll) error { return w.lookAt(o, reader, wait) })
		}
	}
	return ways
}

var cacheName = regexp.MustCompile(`(?i)cache|mgr|manager`)

// caches returns the readers that may be a manager's, other than the test's usual client.
func (f File) caches(at token.Pos, usual string) (readers []string) {
	for _, manager := range f.valuesAt(at, isManager) {
		readers = append(readers, manager+".GetClient()")
	}
	readers = append(readers, f.valuesAt(at, isReader)...)
	rank := func(reader string) int {
		switch {
		case cacheName.MatchString(reader):
			return 0
		case reader != usual:
			return 1
		}
		return 2 // The test may have nothing but the manager's client.
	}
	slices.SortStableFunc(readers, func(a, b string) int { return rank(a) - rank(b) })
	return readers
}

// dryRuns waits until the server accepts a line's create or, with anyAnswer, until its webhooks answer at all.
func (f File) dryRuns(line int, at token.Pos, anyAnswer bool) (ways []func(*poll) error) {
	client := f.clientNear(line, at)
	for _, call := range f.callsOn(line) {
		for _, argument := range call.Args {
			t := f.Info.TypeOf(argument)
			_, isPointer := t.(*types.Pointer)
			if client == "" || !isPointer || !typed.HasMethod(t, "GetName") || f.Variable(argument) == nil || !f.visible(argument, at) {
				continue
			}
			ways = append(ways, func(w *poll) error {
				create := fmt.Sprintf("%s.Create(%s, %s.DeepCopy(), %sDryRunAll)", client, w.contextAt(line), f.Variable(argument).Name(), w.use(clientPath, at))
				if anyAnswer {
					w.holds(fmt.Sprintf("!%sIsInternalError(%s)", w.useAs("apierrors", errorsPath, at), create))
				} else {
					w.succeeds(create)
				}
				return nil
			})
		}
	}
	return ways
}

// lookAt reads an object into a variable of its own, so that the test's copy stays as it is.
func (w *poll) lookAt(o object, reader string, wait result.Wait) error {
	key, kind := w.keyOf(o), w.typeName(o.kind, w.at)
	get := func(into string) string {
		return fmt.Sprintf("%s.Get(%s, %s, &%s)", reader, w.contextAt(o.line), key, into)
	}
	switch wait.For {
	case result.SignExists, result.SignCached:
		w.succeeds(get(kind + "{}"))
		return nil
	case result.SignGone:
		w.holds(fmt.Sprintf("%sIsNotFound(%s)", w.useAs("apierrors", errorsPath, w.at), get(kind+"{}")))
		return nil
	}
	got := freeName("got", o.naming)
	w.lines = append(w.lines, fmt.Sprintf("var %s %s", got, kind))
	w.succeeds(get(got))
	switch wait.For {
	case result.SignFinalizer:
		w.contains(got+".Finalizers", w.constantFor(wait.Value, o.kind, types.Typ[types.String], w.at))
		return nil
	case result.SignCondition:
		return w.hasCondition(got, o.kind, wait)
	}
	value, t, err := w.follow(got, o.kind, wait.Field)
	if err != nil {
		return err
	}
	return w.isSet(value, t)
}

func (w *poll) hasCondition(got string, kind *types.Named, wait result.Wait) error {
	list, t, err := w.follow(got, kind, "status.conditions")
	slice, isSlice := t.(*types.Slice)
	if err != nil || !isSlice {
		return cmp.Or(err, errors.New("its conditions are no plain list"))
	}
	if types.TypeString(slice.Elem(), nil) == metaPath+".Condition" && (wait.Value == "True" || wait.Value == "False") {
		name := w.constantFor(wait.Field, kind, types.Typ[types.String], w.at)
		w.holds(fmt.Sprintf("%sIsStatusCondition%s(%s, %s)", w.useAs("apimeta", "k8s.io/apimachinery/pkg/api/meta", w.at), wait.Value, list, name))
		return nil
	}
	field, _, _ := types.LookupFieldOrMethod(slice.Elem(), true, nil, "Type")
	if field == nil {
		return errors.New("its conditions have no Type")
	}
	w.holds(fmt.Sprintf("%sContainsFunc(%s, func(c %s) bool {\nreturn c.Type == %s && c.Status == %q\n})",
		w.use("slices", w.at), list, w.typeName(slice.Elem(), w.at), w.constantFor(wait.Field, kind, field.Type(), w.at), wait.Value))
	return nil
}

// follow spells a field as Go does, given its path as a trace has it. It has the poll check each pointer on the way.
func (w *poll) follow(value string, t types.Type, path string) (string, types.Type, error) {
	for rest := path; rest != ""; {
		if pointer, ok := t.Underlying().(*types.Pointer); ok {
			_ = w.isSet(value, t)
			t = pointer.Elem()
		}
		if entries, ok := t.Underlying().(*types.Map); ok {
			return fmt.Sprintf("%s[%q]", value, rest), entries.Elem(), nil
		}
		var name string
		name, rest, _ = strings.Cut(rest, ".")
		field := fieldFor(t, name)
		if field == nil {
			return "", nil, fmt.Errorf("its Go type has no field for %s", path)
		}
		if !field.Embedded() {
			value += "." + field.Name()
		}
		t = field.Type()
	}
	return value, t, nil
}

// fieldFor returns a struct's field by its name in JSON, or by its number in protobuf, as in "#2". It may be nil.
func fieldFor(t types.Type, name string) *types.Var {
	fields, _ := t.Underlying().(*types.Struct)
	for i := 0; fields != nil && i < fields.NumFields(); i++ {
		tag := reflect.StructTag(fields.Tag(i))
		inJSON, _, _ := strings.Cut(tag.Get("json"), ",")
		inProtobuf := strings.Split(tag.Get("protobuf"), ",")
		if inJSON == name || len(inProtobuf) > 1 && "#"+inProtobuf[1] == name {
			return fields.Field(i)
		}
		if inJSON == "" && fields.Field(i).Embedded() && fieldFor(fields.Field(i).Type(), name) != nil {
			return fieldFor(fields.Field(i).Type(), name)
		}
	}
	return nil
}
