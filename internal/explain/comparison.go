package explain

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"github.com/flakekit/flakekit/internal/call"
	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/run/gotest"
	"github.com/flakekit/flakekit/internal/trace"
)

// comparison is a failing and a passing run of one test, side by side. Every rule takes it as input.
type comparison struct {
	Input
	failing *story
	passing *story // nil if the test has never passed
	kinds   map[string]string

	// check is the test's last move (wait or request) before it failed, or nil. timedOut says that the check
	// is a wait that ran out.
	check    *move
	timedOut bool
	// checkedAt is when the test saw what it failed on, and passedAt the same point of the passing run.
	checkedAt, passedAt time.Time
}

// atOnce is how soon after a move a failure must come to be about what that move saw.
const atOnce = 50 * time.Millisecond

func compare(in Input) *comparison {
	tests := append(slices.Clone(in.Earlier), in.Failure.Test.Name)
	c := &comparison{Input: in, failing: newStory(in.Failing, tests), kinds: map[string]string{}}
	for _, r := range slices.Concat(in.Failing.Records, cmp.Or(in.Passing, &trace.Run{}).Records) {
		if r.Kind != "" && r.Resource != "" {
			c.kinds[r.Qualified()] = r.Kind
		}
	}
	if in.Passing != nil {
		c.passing = newStory(in.Passing, tests)
		c.passedAt = c.passing.ended.Add(time.Nanosecond)
	}
	c.checkedAt = c.failing.failedAt
	moves := c.failing.moves
	if len(moves) == 0 || moves[len(moves)-1].name.test != c.failing.test() {
		return c
	}

	c.check = moves[len(moves)-1]
	immediate := c.failing.failedAt.Sub(c.check.end) < atOnce
	if w := c.check.wait; w != nil && !w.Lasting && immediate {
		c.timedOut = w.Cut || gotest.Cause(in.Failure.Message) == gotest.CauseWait || w.Limit > 0 && w.End.Sub(w.Start) >= w.Limit*19/20
	}
	if immediate && !c.timedOut && len(c.check.requests) > 0 {
		c.checkedAt = c.failing.seenBy(c.check.requests[len(c.check.requests)-1])
	}
	twin := c.passing.twin(c.check)
	switch next := slices.Index(c.passingMoves(), twin) + 1; {
	case twin == nil:
	case immediate:
		c.passedAt = twin.end
	case next < len(c.passing.moves):
		c.passedAt = c.passing.moves[next].start
	}
	return c
}

// seenBy returns the time up to which a request saw the controllers' writes. That is its start,
// unless its response shows a write whose own response came later.
func (s *story) seenBy(r *probe.Record) time.Time {
	seen := r.Start
	for _, w := range s.writes {
		if r.Reads() && s.changed[w] && w.UID == r.UID && w.Version != "" && version(w.Version) <= version(r.Version) && !w.End.Before(seen) {
			seen = w.End.Add(time.Nanosecond)
		}
	}
	return seen
}

func (c *comparison) passingMoves() []*move {
	if c.passing == nil {
		return nil
	}
	return c.passing.moves
}

// paused reports whether the test itself was held up. Nothing else can then have been too slow for it.
func (c *comparison) paused() bool {
	return len(c.failing.holdsOf(probe.AtTestWrite, probe.AtPoll)) > 0
}

// delayed reports whether anything on the controllers' side was held up.
func (c *comparison) delayed() bool {
	return len(c.failing.holdsOf(probe.AtEvent, probe.AtWrite, probe.AtStart)) > 0
}

// concerns reports whether the failure may be about an object. It may be about any if the check
// reads none, and so looks at a metric, a fake or a variable.
func (c *comparison) concerns(object *probe.Record) bool {
	return c.check == nil || c.check.reads(object) || !slices.ContainsFunc(c.check.requests, (*probe.Record).Reads)
}

// line identifies a write by its call path and what it does, so that writes can be matched across runs.
type line struct{ verb, resource, subresource, path string }

func lineOf(w *probe.Record) line { return line{w.Verb, w.Qualified(), w.Subresource, w.Path()} }

// landed returns the controllers' writes that had changed something by t, by line.
func (s *story) landed(t time.Time) map[line][]*probe.Record {
	byLine := map[line][]*probe.Record{}
	for _, w := range s.writes {
		if w.Caller != call.ByTest && s.changed[w] && s.landedAt(w).Before(t) && !s.foreign(w) {
			byLine[lineOf(w)] = append(byLine[lineOf(w)], w)
		}
	}
	return byLine
}

// landedAt returns when a write was first known to have landed. On a busy machine, a test can read what it has
// stored well before its sender has the answer.
func (s *story) landedAt(w *probe.Record) time.Time {
	for _, r := range s.objects.History(w) {
		if r.Reads() && r.End.Before(w.End) && w.Version != "" && version(r.Version) >= version(w.Version) {
			return r.End
		}
	}
	return w.End
}

// foreign reports whether a write is no part of the story: it had landed before that began, or is to an object
// that only an earlier test used.
func (s *story) foreign(w *probe.Record) bool {
	if s.landedAt(w).Before(s.began) {
		return true
	}
	history := s.objects.History(w)
	return len(history) > 0 && history[0].End.Before(s.began) && history[0].During != "" && !slices.ContainsFunc(history, func(r *probe.Record) bool {
		return r.Caller == call.ByTest && slices.Contains(s.tests, r.During)
	})
}

// lack is a controller's write that had landed at some point of the passing run, but not at the same point of
// the failing run.
type lack struct {
	// expected is the passing run's write. attempt is the failing run's next write from the same line, or nil.
	expected, attempt *probe.Record
	// certain is false if the failing run has fewer writes from the line, but some, and no attempt follows.
	// One write often does the work of two.
	certain bool
}

// object returns a record that names the failing run's object, as far as that is known.
func (l lack) object() *probe.Record {
	if l.attempt != nil {
		return l.attempt
	}
	return l.expected
}

// lacks returns the writes that the passing run had by one time and the failing run lacked by another, in the
// passing run's order.
func (c *comparison) lacks(failing, passing time.Time) (lacks []lack) {
	if c.passing == nil {
		return nil
	}
	landed := c.failing.landed(failing)
	for at, expected := range c.passing.landed(passing) {
		got := landed[at]
		if len(got) >= len(expected) {
			continue
		}
		l := lack{expected: expected[len(got)], certain: len(got) == 0}
		for _, w := range c.failing.writes {
			after := len(got) == 0 || w.Start.After(got[len(got)-1].Start)
			open := c.failing.landedAt(w).After(failing) || !w.Succeeded()
			if l.attempt == nil && lineOf(w) == at && after && open && !c.failing.foreign(w) {
				l.attempt, l.certain = w, true
			}
		}
		lacks = append(lacks, l)
	}
	slices.SortFunc(lacks, func(a, b lack) int { return a.expected.End.Compare(b.expected.End) })
	return lacks
}

// lacksAtCheck returns what was certainly missing when the test failed.
func (c *comparison) lacksAtCheck() []lack {
	return slices.DeleteFunc(c.lacks(c.checkedAt, c.passedAt), func(l lack) bool { return !l.certain })
}

// checks reports whether the check reads a lack's object, in either run: names may be generated.
func (c *comparison) checks(l lack) bool {
	return c.check.reads(l.object()) || c.passing.twin(c.check).reads(l.expected)
}

// pendingEvents returns the watch events whose changes had been made by t, but hadn't reached a cache.
func (c *comparison) pendingEvents(t time.Time) []*event {
	return slices.DeleteFunc(slices.Clone(c.failing.events), func(e *event) bool { return !e.pendingAt(t) })
}

// heldAt reports whether anything on the controllers' side was being held then.
func (c *comparison) heldAt(t time.Time) bool {
	for _, span := range c.failing.holdsOf(probe.AtEvent, probe.AtWrite, probe.AtStart) {
		if span.Start.Before(t) && !releaseOf(span).Before(t) {
			return true
		}
	}
	return slices.ContainsFunc(c.pendingEvents(t), (*event).held)
}

func version(text string) uint64 {
	number, _ := strconv.ParseUint(text, 10, 64)
	return number
}
