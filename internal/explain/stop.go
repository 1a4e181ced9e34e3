package explain

import (
	"slices"
	"time"

	"github.com/flakekit/flakekit/internal/experiment"
	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/trace"
)

// This file finds the place at which a test has gone ahead of something that was late.

// place is one at which the test can be stopped: before a move, or after it.
type place struct {
	*move
	after bool
}

// atRest waits longer than the 100 ms at which client-go looks whether its caches have synced.
var atRest = probe.Until{Rest: 200 * time.Millisecond}

// The stops at the likeliest places wait out the second by which many controllers batch their work. Were they to end too
// soon, an earlier line would be blamed.
const likeliest, longRest = 2, 1200 * time.Millisecond

// findStop looks for the last place at which a wait for all to come to rest cures the test. It then looks for one
// thing that is enough to wait for there.
func (t *trials) findStop() *finding {
	places := t.c.places()
	// Past the likeliest, it is worth a run to know whether any place will do.
	enough := func(count int) bool {
		return (count <= likeliest || t.cures(t.stopping(places, atRest))) && t.cures(t.stopping(places[:count], atRest))
	}
	if len(places) == 0 {
		return nil
	}
	count := experiment.Fewest(len(places), enough)
	// If it takes several stops, no one line is to blame. Time alone may be what they give.
	last := places[count-1 : count]
	if !enough(count) || t.next != nil || !t.cures(t.stopping(last, atRest)) {
		return nil
	}
	p := newPair(t.c, last[0], t.curedStory(t.stopping(last, atRest)), t.base.Order())
	for _, e := range p.candidates() {
		if evidence := t.prove(t.stopping(last, e.until), t.stopping(last, probe.Until{})); evidence != "" {
			return p.finding(e, evidence)
		}
	}
	return nil
}

// stopping returns the question with a stop at some places.
func (t *trials) stopping(places []place, until probe.Until) experiment.Question {
	all, enforced := t.c.places(), map[string]probe.Enforcement{}
	for _, p := range places {
		stop := probe.Stop{Move: p.id, After: p.after, Until: until}
		if until == atRest && slices.Index(all, p) < likeliest {
			stop.Until.Rest = longRest
		}
		enforced[p.name.test] = probe.Enforcement{Stops: append(enforced[p.name.test].Stops, stop)}
	}
	return t.under(enforced)
}

// places returns those that are worth trying, the latest first. A stop comes before each write. One stop after a write
// does for all the looks that follow it, since nothing is set going between them.
func (c *comparison) places() (all []place) {
	add := func(m *move, after bool) {
		moment := m.start
		if after {
			moment = m.end
		} else if m.wait == nil && m.requests[0].What == probe.Cached {
			return
		}
		stillLate := slices.ContainsFunc(c.failing.holds, func(span trace.Span) bool { return releaseOf(span).After(moment) })
		if (stillLate || len(c.failing.holds) == 0) && !slices.Contains(all, place{m, after}) {
			all = append(all, place{m, after})
		}
	}
	moves := c.failing.moves
	// looks says that the test looks at something, after the present move, where no stop has been put yet.
	looks := c.check == nil || c.check.write() != nil && c.check.write().Succeeded() && !c.timedOut
	if c.check != nil && c.check.write() == nil {
		moves = moves[:len(moves)-1]
		// A wait that has run out with nothing held has done all that a stop before it could.
		if !c.timedOut || c.heldAt(c.failing.failedAt) {
			add(c.check, false)
		}
		looks = c.captured() != "" || c.check.wait == nil && c.check.requests[0].What == probe.Cached
	}
	for i, m := range slices.Backward(moves) {
		switch {
		case m.write() != nil && looks:
			add(m, true)
			fallthrough
		case m.write() != nil, i == 0:
			add(m, false)
			looks = false
		case !c.timedOut || m.wait == nil:
			looks = true
		}
	}
	// If the failure needs earlier tests disturbed, it is likeliest to be settled by the time that its own test begins.
	own := slices.IndexFunc(c.failing.moves, func(m *move) bool { return m.name.test == c.failing.test() })
	isSetUp := func(p place) bool { return slices.Index(c.failing.moves, p.move) <= own }
	if own > 0 {
		slices.SortStableFunc(all, func(a, b place) int { return firstIf(isSetUp(a), isSetUp(b)) })
	}
	return all
}

// captured returns the line just above the check, if that sends no request and sets a variable which the check uses.
func (c *comparison) captured() string {
	line := c.Code.Feeder(c.failingLine())
	sends := slices.ContainsFunc(c.failing.moves, func(m *move) bool { return c.site(m.record()) == line })
	if sends {
		return ""
	}
	return line
}
