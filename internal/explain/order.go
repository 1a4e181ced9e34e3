package explain

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/flakekit/flakekit/internal/call"
	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/result"
	"github.com/flakekit/flakekit/internal/run/gotest"
	"github.com/flakekit/flakekit/internal/trace"
)

// testOrder: another test, the polluter, ran before this test in the failing run, but not in the passing run.
func testOrder(c *comparison) *finding {
	victim, polluter := c.failing.test(), c.Polluter.Name
	if polluter == "" || c.passing == nil || !ranBefore(c.Failing, polluter, victim) || ranBefore(c.Passing, polluter, victim) {
		return nil
	}
	f := &finding{cause: result.CauseTestOrder, blame: result.BlameTest, at: cmp.Or(c.Polluter.Declared, c.failingLine())}
	f.evidence = fmt.Sprintf("it passes when %q doesn't run before it", polluter)
	var last *probe.Record
	for _, r := range c.Failing.Requests() {
		if !within(r.During, polluter) || r.Reads() || !r.Succeeded() {
			continue
		}
		if r.Caller == call.ByTest {
			last = r
		}
		if !c.met(r) || len(r.Frames) == 0 {
			continue
		}
		f.why = fmt.Sprintf("%q leaves %s behind, and this test meets it if it runs later", polluter, c.object(r))
		f.advice = fmt.Sprintf("have %q delete the %s that it leaves, and %s until that is gone", polluter, c.kind(r), c.poll(f.at))
		if r.Caller == call.ByTest {
			f.at = c.site(r)
		}
		if r.Verb != call.Create {
			f.why = fmt.Sprintf("%q changes %s, and this test meets that change if it runs later", polluter, c.object(r))
			f.advice = fmt.Sprintf("have %q undo %s when it ends", polluter, c.codeAt(r))
		}
		f.shown = []step{stepOf(r, "comes after this test, or not at all")}
		return f
	}
	f.why = fmt.Sprintf("it fails after %q, and passes without it. It meets none of that test's objects, so a fake, a variable or a controller carries something over", polluter)
	f.advice = fmt.Sprintf("before each test, reset the fake or variable that the check at %s looks at, which %q leaves changed", c.failingLine(), polluter)
	if last != nil {
		f.shown = []step{stepOf(last, "comes after this test, or not at all")}
	}
	return f
}

func within(test, parent string) bool { return test == parent || strings.HasPrefix(test, parent+"/") }

func ranBefore(run *trace.Run, first, second string) bool {
	place := func(test string) int {
		return slices.IndexFunc(run.Events, func(e gotest.Event) bool { return !e.Begins && !e.Skipped && within(e.Test.Name, test) })
	}
	return place(first) >= 0 && place(first) < place(second)
}

// met reports whether the failing test came upon the object of an earlier write: in a list, by
// name, or in the way of a create.
func (c *comparison) met(w *probe.Record) bool {
	history := c.failing.objects.History(w)
	for _, m := range c.failing.moves {
		for _, r := range m.requests {
			cached := r.What == probe.Cached && covers(r, w) && !slices.ContainsFunc(history, func(other *probe.Record) bool { return other.Verb == call.Delete })
			if r.During == c.failing.test() && (cached || slices.Contains(history, r) || w.UID != "" && slices.Contains(r.Listed, w.UID)) {
				return true
			}
		}
	}
	return false
}
