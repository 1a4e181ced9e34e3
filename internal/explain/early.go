package explain

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/flakekit/flakekit/internal/call"
	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/result"
	"github.com/flakekit/flakekit/internal/run/gotest"
)

// This file names the cause, once it is proved that the test goes on too soon. The name follows from what the two
// sides of the pair are.

func (p *pair) finding(e awaited, evidence string) *finding {
	first, shown := p.describe(e)
	f := &finding{blame: result.BlameTest, evidence: evidence, at: p.site(p.record()), shown: shown}
	until := p.until(e)
	switch leftBy := p.leftBy(e); {
	case p.delay.At.IsStart() || e.until.Part != "":
		f.cause, f.latePart, f.waits = result.CauseNotReady, e.until.Part, p.waitsForStart(e)
		if !p.acts() {
			f.at = p.failingLine()
		}
		f.why = fmt.Sprintf("%s had to come first, but the test went on at %s", first, f.at)
		f.advice = fmt.Sprintf("before %s, %s until %s", f.at, p.poll(f.at), until)
	case leftBy != nil:
		p.leftover(f, leftBy, first)
	case p.acts():
		p.earlyAction(f, e, first)
	case p.after && p.timedOut || p.nextWrite() != nil:
		p.earlyLook(f, e, first)
	case p.timedOut:
		p.tightTimeout(f, first)
	default:
		p.earlyAssertion(f, first)
	}
	return f
}

// moment returns when the failing run was at the place.
func (p *pair) moment() time.Time {
	if p.after {
		return p.end
	}
	return p.start
}

// describe returns the words for what had to come first, and its steps in the failing run.
func (p *pair) describe(e awaited) (words string, shown []step) {
	const passing = "comes before the test goes on"
	switch r := e.record; {
	case e.until == atRest && p.delay.At.IsStart():
		return "the start of the manager", nil
	case r.Part != "":
		if start := p.startOf(r.Part); start != nil {
			shown = []step{stepOf(start, passing)}
		}
		return "the start of " + Part(r.Part), shown
	case r.Verb == call.Watch:
		for _, late := range p.failing.events {
			if late.held() && late.Qualified() == r.Qualified() && late.delivered.After(p.moment()) && (shown == nil || late.Name == r.Name && r.Name != shown[0].record.Name) {
				shown = []step{late.step(passing)}
			}
		}
		if shown != nil {
			r = shown[0].record
		}
		if !p.isAllThatHappened(e.record) {
			return "the controllers' work on events such as that of " + p.object(r), shown
		}
		return "the event of " + p.object(r), shown
	}
	l := lack{expected: e.record}
	for _, w := range p.failing.writes {
		sameObject := e.until.Write.Name == "" || w.Name == e.record.Name
		if l.attempt == nil && w.Caller != call.ByTest && w.Scope() == e.record.Scope() && sameObject && w.End.After(p.moment()) && !p.cleanedUpBefore(w) {
			l.attempt = w
		}
	}
	return "the controller's " + p.request(l.object()), []step{l.step(p.moment(), passing)}
}

// isAllThatHappened reports whether the stop has waited for nothing but the events of one kind. Only then does a stop
// for everything show what was needed.
func (p *pair) isAllThatHappened(held *probe.Record) bool {
	return len(p.writes()) == 0 && !slices.ContainsFunc(p.cured.events, func(e *event) bool {
		return e.held() && p.during(e.delivered) && e.Qualified() != held.Qualified()
	})
}

// cleanedUpBefore reports whether the failed test's clean-up may be what set a write off.
func (c *comparison) cleanedUpBefore(w *probe.Record) bool {
	return slices.ContainsFunc(c.failing.writes, func(other *probe.Record) bool {
		return other.Caller == call.ByTest && other.Start.After(c.failing.failedAt) && other.Start.Before(w.Start)
	})
}

// until returns the words after "poll until" in advice.
func (p *pair) until(e awaited) string {
	switch r := e.record; {
	case p.delay.At.IsStart() || e.until.Part != "":
		return untilReady(e.until.Part)
	case r.Verb == call.Watch && p.isCreation(r):
		return fmt.Sprintf("the manager's own client, `GetClient()`, has the %s", p.kind(r))
	case r.Verb == call.Watch:
		return fmt.Sprintf("something that only the controller does shows that it has seen the %s change: a status, an Event or a metric. Reading it back from the server doesn't show that", p.kind(r))
	}
	return p.sign(e.record)
}

// isCreation reports whether an event of the cured run is that of an object which the test has created.
func (p *pair) isCreation(r *probe.Record) bool {
	return slices.ContainsFunc(p.cured.events, func(e *event) bool {
		return e.Record == r && e.write != nil && e.write.Caller == call.ByTest && e.write.Verb == call.Create
	})
}

// nextWrite returns the test's first write after the place, or nil.
func (p *pair) nextWrite() *probe.Record {
	for _, m := range p.failing.moves[slices.Index(p.failing.moves, p.move)+1:] {
		if m.write() != nil {
			return m.write()
		}
	}
	return nil
}

func (p *pair) earlyAction(f *finding, e awaited, first string) {
	w, code := p.write(), p.codeAt(p.write())
	if p.wait != nil && p.site(p.wait) != p.site(w) {
		code = "the wait around " + code
	}
	f.cause, f.at, f.waits = result.CauseEarlyAction, p.site(w), p.waitsFor(e)
	// A wait is traced at its last line.
	if file, _ := gotest.SplitLocation(p.site(p.record())); p.wait != nil && p.Code.StatementAt(p.site(p.wait)).Waits {
		f.at = fmt.Sprint(file, ":", p.Code.StatementAt(p.site(p.wait)).First)
	}
	f.why = fmt.Sprintf("%s had to come first, but the test's %s did", first, p.request(w))
	f.advice = fmt.Sprintf("before %s, %s until %s", code, p.poll(f.at), p.until(e))
	f.shown = append(f.shown, stepOf(w, ""))
	// Each kind has a watch of its own, so the events of two kinds can reach a controller in either order.
	if r := e.record; r.Verb == call.Watch && r.Qualified() != w.Qualified() && w.Succeeded() && p.isAllThatHappened(r) {
		f.cause = result.CauseEventOrder
		f.why = fmt.Sprintf("%s had to reach the controller first, but that of the test's %s did, and it never looked again", first, p.request(w))
	}
}

// earlyLook is for a test that takes something too soon, and goes by that later.
func (p *pair) earlyLook(f *finding, e awaited, first string) {
	f.cause, f.at = result.CauseEarlyAction, cmp.Or(p.captured(), p.failingLine())
	look := p.move
	if next := slices.Index(p.failing.moves, p.move) + 1; p.after && next < len(p.failing.moves) {
		look = p.failing.moves[next]
	}
	if look != p.check && look.write() == nil {
		f.at, f.waits = p.site(look.record()), p.waitsFor(e)
		f.shown = append(f.shown, stepOf(look.record(), ""))
	}
	f.why = fmt.Sprintf("%s had to come first, but the test took what it goes by, at %s, before that", first, f.at)
	f.advice = fmt.Sprintf("take it anew at each poll or, before %s, %s until %s", f.at, p.poll(f.at), p.until(e))
}

func (p *pair) tightTimeout(f *finding, first string) {
	f.cause, f.at, f.advice = result.CauseTightTimeout, p.site(p.check.wait), p.raiseTimeout()
	f.why = fmt.Sprintf("%s had to come first, but the wait gave up after %v", first, p.limit())
}

func (p *pair) earlyAssertion(f *finding, first string) {
	at := p.failingLine()
	f.cause, f.at = result.CauseEarlyAssertion, at
	f.why = fmt.Sprintf("%s had to come first, but the check at %s did", first, at)
	f.advice = fmt.Sprintf("%s until the check at %s holds", p.poll(at), at)
	if p.check == nil {
		return
	}
	switch reads := p.lastReads(); {
	case p.check.wait != nil && p.check.wait.Lasting:
		f.advice = fmt.Sprintf("before the check at %s, %s until the same condition holds", at, p.poll(at))
	case len(reads) > 0 && p.check.wait != nil:
		f.why += ": the wait before it was satisfied without that"
		f.advice = fmt.Sprintf("%s, with both a new %s and the check at %s inside", p.poll(at), p.code(reads[0], p.site(reads[0])), at)
	case len(reads) > 0:
		f.advice = fmt.Sprintf("%s, with both %s and the check at %s inside", p.poll(at), p.codeAt(reads[0]), at)
	}
}

// leftBy returns the cured run's write by which an earlier test has set off what had to be awaited. It is nil if there
// is none, or if the failing test is meant to build on that test.
func (p *pair) leftBy(e awaited) (w *probe.Record) {
	var buildsOn []string
	if o := p.cured.run.Outcomes().Of(p.failing.test()); o != nil {
		buildsOn = slices.Concat(o.Named, o.Listed)
	}
	for _, m := range p.cured.moves {
		own := m.write()
		if own == nil || !own.Succeeded() || m.start.After(p.from) || !slices.Contains(p.Earlier, m.name.test) || slices.Contains(buildsOn, m.name.test) {
			continue
		}
		if w == nil || covers(own, e.record) || !covers(w, e.record) {
			w = own
		}
	}
	return w
}

func (p *pair) leftover(f *finding, w *probe.Record, first string) {
	f.cause, f.at = result.CauseLeftover, p.site(w)
	until := "the controller is done with it"
	if w.Verb == call.Delete || w.Verb == call.DeleteCollection {
		until = "the " + p.kind(w) + " is gone"
		f.waits = []result.Wait{{For: result.SignGone, After: true, Kind: p.kind(w), Lines: []string{f.at}}}
	}
	f.why = fmt.Sprintf("%s had to come first, but %q went on after its %s, and what was left reached this test", first, w.During, p.request(w))
	f.advice = fmt.Sprintf("directly after %s, %s until %s", p.codeAt(w), p.poll(f.at), until)
	if i := slices.IndexFunc(p.cured.moves, func(m *move) bool { return m.write() == w }); p.failing.twin(p.cured.moves[i]) != nil {
		f.shown = append(f.shown, stepOf(p.failing.twin(p.cured.moves[i]).record(), ""))
	}
	f.shown = append(f.shown, stepOf(p.record(), ""))
}
