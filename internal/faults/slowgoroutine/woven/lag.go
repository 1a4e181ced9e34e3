package woven

import (
	"runtime"
	"time"

	"github.com/flakekit/flakekit/internal/call"
	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/probe/points"
)

// This file makes a family slow at many points in one run. A whole stall at each would take minutes, and use up any
// timeout. But a stall matters only if something else happens during it. So the family gets a whole one when the other
// side has done something new, and at its other points only lets all else go first.

// stretch is the time since the other side last did something new. That side is the test or, if it is the test that is
// slow, all other goroutines.
type stretch struct {
	began time.Time
	// yielded is the time for which the family has let others go first.
	yielded time.Duration
	// repeats counts the test's passages that aren't new, which are those of a poll.
	repeats int
}

func (s *stretch) note(g *points.Passage, slow string) {
	switch {
	case g.Family != call.ByTest && slow != call.ByTest:
	case g.N == 0:
		*s = stretch{began: time.Now()}
	case g.Family == call.ByTest:
		s.repeats++
	}
}

const (
	// mostStalls bounds the whole stalls of one test.
	mostStalls = 10
	// longestYield ends one beside a goroutine that never rests.
	longestYield = 20 * time.Millisecond
)

// isDue reports whether the last stall has left something new untried. One that has gone on for half its length since
// then has not.
func (s *slowed) isDue() bool {
	if s.stalls == 0 {
		return s.Family != call.ByTest || !s.stretch.began.IsZero()
	}
	return s.stalls < mostStalls && s.stretch.began.After(s.until.Add(-s.Stall/2))
}

func (p *part) lag(s *slowed, g *points.Passage) {
	p.mu.Lock()
	began, before := time.Now(), p.moves
	if began.After(s.until) && !s.isDue() && s.stretch.yielded < s.Stall {
		overlaps := p.overlapping[g.Test]
		p.mu.Unlock()
		p.yield(s, g, overlaps)
		p.mu.Lock()
		s.stretch.yielded += time.Since(began)
	}
	if now := time.Now(); now.After(s.until) && s.isDue() {
		s.stall(now, s.Stall)
	}
	if time.Now().Before(s.until) {
		p.sitOut(s, g)
		return
	}
	overtaken := p.moves > before
	p.mu.Unlock()
	if overtaken {
		r := g.Record(probe.Acted, Name)
		r.Start, r.End = began, began
		p.probe.Write(r)
	}
}

// yield returns when nothing else has anything to do, and a test that polls has seen that.
func (p *part) yield(s *slowed, g *points.Passage, overlaps bool) {
	deadline := time.Now().Add(longestYield)
	await := func(done func() bool) {
		runtime.Gosched()
		for !done() && time.Now().Before(deadline) {
			time.Sleep(100 * time.Microsecond)
		}
	}
	isIdle := func() bool { return !probe.Computing() }
	// A parallel test may be asleep in a yield of its own.
	if overlaps || !probe.SeesComputing() {
		time.Sleep(time.Millisecond)
	}
	await(isIdle)
	if g.Family == call.ByTest {
		return
	}
	polled := p.probe.Nudge()
	if polled == nil {
		polled = p.nextPoll(s)
	}
	await(func() bool { return polled() && isIdle() })
}

// nextPoll returns a function that reports whether a loop of the test's own, if it is in one, has gone round again.
func (p *part) nextPoll(s *slowed) (polled func() bool) {
	repeats := func() int {
		p.mu.Lock()
		defer p.mu.Unlock()
		return s.stretch.repeats
	}
	before := repeats()
	return func() bool { return before == 0 || repeats() != before }
}
