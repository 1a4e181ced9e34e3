package explain

import (
	"fmt"
	"slices"
	"time"

	"github.com/flakekit/flakekit/internal/call"
	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/result"
	"github.com/flakekit/flakekit/internal/trace"
)

// leastYield is how long a thing may be held for a test that isn't waiting.
const leastYield = 300 * time.Millisecond

// findYield is for a test that may be too slow. It keeps any pause, and has the controllers wait for the test.
func (t *trials) findYield() *finding {
	for _, yield := range t.c.yields() {
		q := t.under(map[string]probe.Enforcement{t.base.Test: {Yield: yield}})
		if evidence := t.prove(q, t.under(nil)); evidence != "" {
			return t.c.missedState(yield, t.curedStory(q), evidence)
		}
	}
	return nil
}

// firstPause returns when the test was first held up or, if it never was, when its last write had landed.
func (c *comparison) firstPause() time.Time {
	first := c.failing.failedAt
	if w := c.failing.lastTestWrite(first); w != nil && !c.paused() {
		return w.End
	}
	for _, span := range c.failing.holdsOf(probe.AtTestWrite, probe.AtPoll) {
		if span.Start.Before(first) {
			first = span.Start
		}
	}
	return first
}

// ahead returns the controllers' writes that have changed something between the write before the test's first pause and
// its check, the latest first.
func (c *comparison) ahead() (writes []*probe.Record) {
	from := c.firstPause()
	if w := c.failing.lastTestWrite(from); w != nil {
		from = w.Start
	}
	for _, w := range slices.Backward(c.failing.writes) {
		if w.Caller != call.ByTest && c.failing.changed[w] && w.End.After(from) && c.failing.landedAt(w).Before(c.checkedAt) {
			writes = append(writes, w)
		}
	}
	return writes
}

// yields returns what may have to wait for the test: the writes of what its check reads, the events of what it wrote
// before it paused, and then all writes.
func (c *comparison) yields() (all []probe.Yield) {
	ahead := c.ahead()
	if i := slices.IndexFunc(ahead, c.check.reads); i >= 0 {
		all = append(all, probe.Yield{At: probe.AtWrite, Resource: ahead[i].Qualified()})
	}
	pauses := c.failing.holdsOf(probe.AtTestWrite)
	last := c.failing.lastTestWrite(c.checkedAt)
	if len(pauses) > 0 {
		last = slices.MaxFunc(pauses, func(a, b trace.Span) int { return a.Start.Compare(b.Start) }).Record
	}
	if last != nil {
		all = append(all, probe.Yield{At: probe.AtEvent, Resource: last.Qualified()})
	}
	if len(ahead) > 0 {
		all = append(all, probe.Yield{At: probe.AtWrite})
	}
	return all
}

// overtaker returns the test's last move that, in a cured run, was over while something yielded. It is the check if
// there is none.
func (c *comparison) overtaker(cured *story) *move {
	for _, m := range slices.Backward(c.failing.moves) {
		twin := cured.twin(m)
		if twin == nil || m != c.check && m.write() == nil {
			continue
		}
		for _, span := range cured.holdsOf(probe.AtEvent, probe.AtWrite) {
			if span.Start.Before(twin.end) && releaseOf(span).After(twin.end) && m.end.After(c.firstPause()) {
				return m
			}
		}
	}
	return c.check
}

func (c *comparison) missedState(yield probe.Yield, cured *story, evidence string) *finding {
	f := &finding{cause: result.CauseMissedState, blame: result.BlameTest, at: c.failingLine(), evidence: evidence}
	m, ahead := c.overtaker(cured), c.ahead()
	rival, changed := "the controller", "the controller has been there"
	i := slices.IndexFunc(ahead, func(w *probe.Record) bool {
		return m != nil && w.Start.Before(m.end) && (yield.At == probe.AtEvent || yield.Resource == "" || w.Qualified() == yield.Resource && c.check.reads(w))
	})
	if i >= 0 && (yield.At == probe.AtWrite || c.concerns(ahead[i]) && len(c.check.requests) > 0) {
		rival, changed = "the controller's "+c.request(ahead[i]), c.sign(ahead[i])
		f.shown = []step{stepOf(ahead[i], "comes later")}
	}
	if m == nil || m.write() == nil {
		f.why = fmt.Sprintf("the check at %s had to come first, but %s did, and ended the state that it expects", f.at, rival)
		f.advice = fmt.Sprintf("at %s, expect what holds once the controller has acted, and not the state that passes", f.at)
		return f
	}
	w := m.write()
	f.at, f.shown = c.site(m.requests[0]), append(f.shown, stepOf(w, ""))
	f.why = fmt.Sprintf("the test's %s had to come first, but %s did", c.request(w), rival)
	f.advice = fmt.Sprintf("make the change for %s in a way that also works once %s", c.codeAt(w), changed)
	if trigger := c.failing.lastTestWrite(m.start); trigger != nil && w.Verb == call.Create {
		f.advice = fmt.Sprintf("move %s to before %s, which sets the controller off", c.codeAt(w), c.codeAt(trigger))
	}
	return f
}
