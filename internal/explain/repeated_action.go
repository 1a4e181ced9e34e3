package explain

import (
	"fmt"
	"slices"

	"github.com/flakekit/flakekit/internal/call"
	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/result"
	"github.com/flakekit/flakekit/internal/trace"
)

// repeatedCreate: a controller created more objects than in the passing run, from a cache that
// was behind or after a failed write.
func repeatedCreate(c *comparison) *finding {
	if c.passing == nil {
		return nil
	}
	usual, injected := c.passing.landed(c.passing.ended), c.injected()
	for _, w := range slices.Backward(c.failing.writes) {
		if w.Verb != call.Create || w.Subresource != "" || len(w.Frames) == 0 || !c.concerns(w) && injected == nil {
			continue
		}
		made := c.failing.landed(c.failing.failedAt)[lineOf(w)]
		due := len(usual[lineOf(w)])
		if due == 0 || len(made) <= due || w != made[len(made)-1] {
			continue
		}
		stale := c.staleReadOf(made[1:])
		lagged := slices.ContainsFunc(c.failing.holdsOf(probe.AtEvent), func(span trace.Span) bool { return span.Start.Before(w.Start) })
		f := &finding{cause: result.CauseRepeatedAction, blame: result.BlameOperator, at: c.site(w), shown: []step{stepOf(made[0], ""), stepOf(w, "isn't sent")}}
		f.surplus = fmt.Sprintf("%s created %d %s objects, and %d in a passing run", f.at, len(made), c.kind(w), due)
		f.advice = fmt.Sprintf("give the %s of %s a name that follows from its owner, and take AlreadyExists for success", c.kind(w), c.codeAt(w))
		switch {
		case injected != nil:
			f.at = c.site(injected)
			f.why = fmt.Sprintf("after its %s got an error, the controller did it all again: %s", c.request(injected), f.surplus)
			f.shown = append(slices.DeleteFunc(f.shown, func(s step) bool { return s.record == injected }), stepOf(injected, "succeeds"))
		case stale != nil:
			f.why = "the controller acted again before its cache showed what it had done: " + f.surplus
			f.shown = append(f.shown, stepOf(stale, ""), c.failing.missedBy(stale).step("comes before that read"))
		case lagged || c.refusedBetween(made[0], w):
			f.why = "the controller acted again before it had seen, or recorded, what it had done: " + f.surplus
		default:
			continue
		}
		return f
	}
	return nil
}

// staleReadOf returns a cached read that missed its controller's own earlier write, in a pass that then made
// one of the given writes.
func (c *comparison) staleReadOf(writes []*probe.Record) *probe.Record {
	for _, read := range c.failing.reads {
		if read.Pass == 0 || !slices.ContainsFunc(writes, func(w *probe.Record) bool { return w.Pass == read.Pass && w.Start.After(read.End) }) {
			continue
		}
		if e := c.failing.missedBy(read); e != nil && e.write != nil && e.write.Pass != read.Pass && c.failing.actor(e.write) == c.failing.actor(read) {
			return read
		}
	}
	return nil
}

func (c *comparison) refusedBetween(first, last *probe.Record) bool {
	return slices.ContainsFunc(c.failing.writes, func(w *probe.Record) bool {
		return w.Pass == first.Pass && w.Pass != 0 && !w.Succeeded() && w.Start.After(first.End) && w.End.Before(last.Start)
	})
}

// repeatedPass: nothing is missing on the server, but a controller went through one step twice.
// What that step does outside the cluster, and the test looks at, was then done twice too.
func repeatedPass(c *comparison) *finding {
	// A wait that runs out on what the server has is about the cluster, where a second pass has changed nothing.
	if c.passing == nil || len(c.lacksAtCheck()) > 0 || c.timedOut && len(c.check.requests) > 0 {
		return nil
	}
	sent := func(s *story, at line) []*probe.Record {
		return slices.DeleteFunc(slices.Clone(s.writes), func(w *probe.Record) bool { return lineOf(w) != at || w.Start.After(s.failedAt) || s.foreign(w) })
	}
	for _, w := range c.failing.writes {
		if w.Caller == call.ByTest || len(w.Frames) == 0 {
			continue
		}
		all, usual := sent(c.failing, lineOf(w)), sent(c.passing, lineOf(w))
		if len(usual) == 0 || len(all) <= len(usual) || w != all[0] {
			continue
		}
		f := &finding{cause: result.CauseRepeatedAction, blame: result.BlameOperator, at: c.site(w), shown: []step{stepOf(all[len(all)-1], "isn't sent again")}}
		f.advice = fmt.Sprintf("make what the pass does before %s safe to do twice: look for its result first, by a name that follows from the %s", c.codeAt(w), c.kind(w))
		refused := slices.IndexFunc(all[:len(all)-1], func(w *probe.Record) bool { return w == c.injected() || !w.Succeeded() && c.wasHeld(w) })
		stale := c.staleReadOf(all[1:])
		switch {
		case refused >= 0 && (all[refused] == c.injected() || !c.timedOut):
			f.why = fmt.Sprintf("after its %s got an error, the controller made the whole pass again, with whatever that does outside the cluster", c.request(w))
			f.shown = append(f.shown, stepOf(all[refused], "succeeds"))
		case stale != nil && c.failing.missedBy(stale).held() && c.injected() == nil:
			f.why = fmt.Sprintf("%s read a copy that lacked its own %s, and made the whole pass again, with whatever that does outside the cluster", controller(c.failing.passes[stale.Pass]), c.request(w))
			f.shown = append(f.shown, stepOf(w, ""), stepOf(stale, ""), c.failing.missedBy(stale).step("comes before that read"))
		default:
			continue
		}
		return f
	}
	return nil
}
