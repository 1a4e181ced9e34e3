package explain

import (
	"cmp"
	"slices"
	"time"

	"github.com/flakekit/flakekit/internal/call"
	"github.com/flakekit/flakekit/internal/probe"
)

// This file finds what a test has to wait for, at a place where it is known to go on too soon.

// pair is such a place, with a run in which a stop there has cured the test.
type pair struct {
	*comparison
	place
	cured *story
	// from and to bound the stop in that run.
	from, to time.Time
	delay    probe.Order
}

func newPair(c *comparison, at place, cured *story, delay probe.Order) *pair {
	p := &pair{comparison: c, place: at, cured: cured, delay: delay}
	twin := cured.twin(at.move)
	for _, r := range cured.run.Records {
		if r.What != probe.Stopped || r.During != at.name.test || r.Path() != at.id.Path {
			continue
		}
		if twin == nil || r.Start.After(twin.start) == at.after {
			p.from, p.to = r.Start, r.End
		}
	}
	return p
}

// awaited is something that has happened during the stop.
type awaited struct {
	until probe.Until
	// record is the cured run's write, start or event.
	record *probe.Record
}

// mostCandidates is how many single things are tried.
const mostCandidates = 2

// candidates returns what may be enough to wait for, the likeliest first. The last is all that was held, and whatever
// follows from that.
func (p *pair) candidates() (all []awaited) {
	if p.delay.At.IsStart() {
		for _, start := range p.starts() {
			all = append(all, awaited{probe.Until{Part: start.Part}, start})
		}
	} else {
		for _, w := range p.writes() {
			all = append(all, awaited{probe.Until{Write: p.landing(w)}, w})
		}
	}
	all = all[:min(len(all), mostCandidates)]
	// A stop during which nothing was released or started may have cured the test by time alone.
	held, starts := p.released(), p.starts()
	if held != nil {
		return append(all, awaited{atRest, held})
	}
	if !p.delay.At.IsStart() && len(starts) > 0 {
		return append(all, awaited{probe.Until{Part: starts[0].Part}, starts[0]})
	}
	return all
}

func (p *pair) during(t time.Time) bool { return t.After(p.from) && !t.After(p.to) }

// acts reports whether the stop comes before a write.
func (p *pair) acts() bool { return !p.after && p.write() != nil }

// How near an object is to what the test does at the stop.
const (
	touchedNext = iota
	writtenLast
	named
	unrelated
)

// nearness takes a record of the cured run.
func (p *pair) nearness(object *probe.Record) int {
	twin := p.cured.twin(p.move)
	if !p.acts() {
		twin = p.cured.twin(p.check)
	}
	last := p.cured.lastTestWrite(p.from)
	switch {
	case twin != nil && slices.ContainsFunc(twin.requests, func(r *probe.Record) bool { return covers(r, object) }):
		return touchedNext
	case last != nil && covers(last, object):
		return writtenLast
	case len(p.linesNaming(object)) > 0:
		return named
	}
	return unrelated
}

// writes returns, for each object that may matter, the controllers' last write of it during the stop. One that a test
// could see is preferred, and most of all one that the delay is known to need.
func (p *pair) writes() (writes []*probe.Record) {
	farthest := named
	if !p.acts() && p.check != nil && len(p.check.requests) > 0 {
		farthest = touchedNext // A check can only have missed what it reads.
	}
	needed := func(w *probe.Record) bool {
		return p.delay.At == probe.AtWrite && slices.ContainsFunc(p.delay.Only, func(s probe.Scope) bool { return s.Covers(w.Scope()) })
	}
	for _, w := range slices.Backward(p.cured.writes) {
		if w.Caller != call.ByTest && p.during(w.End) && (probe.Landing{Scope: w.Scope()}).Fits(w) && (needed(w) || p.nearness(w) <= farthest && !p.isBystander(w)) {
			writes = append(writes, w)
		}
	}
	slices.SortStableFunc(writes, func(a, b *probe.Record) int {
		return cmp.Or(firstIf(needed(a), needed(b)), p.nearness(a)-p.nearness(b), firstIf(len(p.signsOf(a)) > 0, len(p.signsOf(b)) > 0))
	})
	seen := map[call.Request]bool{}
	return slices.DeleteFunc(writes, func(w *probe.Record) bool {
		again := seen[nameOf(w)]
		seen[nameOf(w)] = true
		return again
	})
}

// isBystander reports whether a write of the cured run is to an object that the test has only named earlier, and the
// passing run has done without it. A wait for such a write would cure the test by time alone.
func (p *pair) isBystander(w *probe.Record) bool {
	twin := p.passing.twin(p.move)
	if twin == nil || p.nearness(w) != named {
		return false
	}
	by := p.passedAt
	if p.acts() {
		by = twin.end
	}
	return !slices.ContainsFunc(p.passing.writes, func(other *probe.Record) bool {
		return other.Caller != call.ByTest && other.Scope() == w.Scope() && p.passing.landedAt(other).Before(by)
	})
}

func firstIf(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// landing names a write of the cured run, so that another run can wait for it.
func (p *pair) landing(w *probe.Record) probe.Landing {
	l := probe.Landing{Scope: w.Scope()}
	// A name that the failing run lacks is a generated one.
	if slices.ContainsFunc(p.failing.writes, func(other *probe.Record) bool { return other.Name == w.Name }) {
		l.Name = w.Name
	}
	if len(w.Marks) > 0 {
		l.Mark = w.Marks[0]
	}
	for _, other := range p.cured.writes {
		if other.Caller != call.ByTest && l.Fits(other) && !other.End.After(w.End) {
			l.Count++
		}
	}
	return l
}

// starts returns the parts of a manager that became ready during the stop. First come those that the test has work for.
func (p *pair) starts() (starts []*probe.Record) {
	for _, r := range p.cured.run.Records {
		if r.What == probe.Started && p.during(r.End) {
			starts = append(starts, r)
		}
	}
	nearness := func(start *probe.Record) int {
		if start.Part == probe.WebhookPart && p.acts() && !p.write().Succeeded() {
			return -1
		}
		nearest := unrelated
		for _, r := range p.cured.reads {
			if pass := p.cured.passes[r.Pass]; pass != nil && pass.Part == start.Part && pass.Name == r.Key() {
				nearest = min(nearest, p.nearness(r))
			}
		}
		return nearest
	}
	slices.SortStableFunc(starts, func(a, b *probe.Record) int { return nearness(a) - nearness(b) })
	return starts
}

// released returns a held thing that the stop has waited for, or nil. Of events, it prefers that of the test's last write.
func (p *pair) released() (held *probe.Record) {
	for _, e := range p.cured.events {
		if e.held() && p.during(e.delivered) && (held == nil || e.write != nil && e.write.Caller == call.ByTest) {
			held = e.Record
		}
	}
	for _, span := range p.cured.holds {
		if held == nil && p.during(releaseOf(span)) {
			held = span.Record
		}
	}
	if starts := p.starts(); held == nil && p.delay.At.IsStart() && len(starts) > 0 {
		return starts[0]
	}
	return held
}

// linesNaming returns the test's lines that have named an object of the cured run, by the time of the stop or directly
// after it. The latest comes first.
func (p *pair) linesNaming(object *probe.Record) (lines []string) {
	twin := p.cured.twin(p.move)
	for _, m := range slices.Backward(p.cured.moves) {
		for _, r := range m.requests {
			if r.Name != "" && covers(r, object) && (m == twin || m.start.Before(p.from)) && !slices.Contains(lines, p.site(r)) {
				lines = append(lines, p.site(r))
			}
		}
	}
	return lines
}
