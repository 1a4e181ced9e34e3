package hunt

import (
	"hash/crc32"
	"slices"

	"github.com/flakekit/flakekit/internal/code/changed"
	"github.com/flakekit/flakekit/internal/experiment"
	"github.com/flakekit/flakekit/internal/faults/delay"
	"github.com/flakekit/flakekit/internal/faults/fault"
)

// share is the part of a package that a hunt answers for. Its zero value is all of it.
type share struct {
	// chosen reports whether a test has changed. It is nil if every test is hunted.
	chosen func(test string) bool
	// choice is what --since has chosen. Each of its blocks must run.
	choice        changed.Choice
	shard, shards int
}

// inShard assigns a name to a shard by its hash, so that every machine comes to the same result.
func (s share) inShard(name string) bool {
	return s.shards < 2 || int(crc32.ChecksumIEEE([]byte(name))%uint32(s.shards)) == s.shard
}

func (s *search) isChosen(test string) bool {
	answers := s.history.Of(test)
	return s.chosen == nil || s.chosen(test) || len(answers) > 0 && answers[0].Frame
}

func (s *search) owns(test string) bool { return s.isChosen(test) && s.inShard(test) }

// ownsWrite reports whether a call path is in this hunt's share. Shards go by the path's line, so that all
// call paths of one finding are in one shard.
func (s *search) ownsWrite(path string) bool {
	if !s.inShard(s.code.SiteOf(path)) {
		return false
	}
	return s.chosen == nil || slices.ContainsFunc(s.history.Tests(), func(test string) bool { return s.chosen(test) && slices.Contains(s.writesOf([]string{test}), path) })
}

// within keeps a strategy to the tests in the search's share. The tests before them are screened too, since
// what a test leaves held can fail the next.
func (s *search) within(r *fault.Review, strategy func(*fault.Review)) {
	if s.chosen == nil && s.shards < 2 {
		strategy(r)
		return
	}
	own := slices.DeleteFunc(slices.Clone(s.history.Tests()), func(test string) bool { return !s.owns(test) })
	needed := slices.Concat(own, s.before(own))
	more := fault.Review{Cases: slices.Clone(r.Cases)}
	strategy(&more)
	r.Ask(slices.DeleteFunc(more.Questions, func(q experiment.Question) bool {
		return !slices.Contains(own, q.Test) && (q.Fault == "" || !slices.Contains(needed, q.Test))
	})...)
	r.Cases = append(r.Cases, slices.DeleteFunc(more.Cases[len(r.Cases):], func(c fault.Case) bool { return !s.owns(c.Seen.Test) })...)
	r.Notes = append(r.Notes, more.Notes...)
	r.Reaches = append(r.Reaches, slices.DeleteFunc(more.Reaches, func(reach fault.Reach) bool { return !s.owns(reach.Test) })...)
}

// before returns the tests that may affect any of others: the test just before each, and earlier tests that
// share objects with it.
func (s *search) before(others []string) (tests []string) {
	all := slices.DeleteFunc(slices.Clone(s.history.Tests()), func(test string) bool {
		answers := s.history.Of(test)
		return len(answers) == 0 || answers[0].Frame || answers[0].Parent
	})
	for _, other := range others {
		place := slices.Index(all, other)
		for i, test := range all[:max(place, 0)] {
			if (i == place-1 || s.history.Lean(test, other)) && !slices.Contains(others, test) {
				tests = add(tests, test)
			}
		}
	}
	return tests
}

// screensAtOnce is how many schedules a hunt with --since tries on one test at a time.
const screensAtOnce = 2

// gate ends the review of a hunt with --since. One new finding is enough to fail such a hunt, so gate drops a test's
// screening questions while a failure of the test is being looked into, or once the test has a finding.
func (s *search) gate(r *fault.Review) {
	failed, busy, screens := map[string]bool{}, map[string]bool{}, map[string]int{}
	for _, c := range r.Cases {
		if c.Verdict == experiment.Confirmed && !s.config.accepted.Has(s.keyOf(c)) {
			failed[c.Seen.Test] = true
		}
	}
	for _, q := range r.Questions {
		busy[q.Test] = busy[q.Test] || !q.Stage.Screens()
	}
	likelihood := func(q experiment.Question) int {
		return slices.IndexFunc(slices.Concat(lateSecond, lateFirst), func(likely delay.Schedule) bool { return likely.Schedule == q.Order().Schedule })
	}
	slices.SortStableFunc(r.Questions, func(a, b experiment.Question) int { return likelihood(b) - likelihood(a) })
	r.Questions = slices.DeleteFunc(r.Questions, func(q experiment.Question) bool {
		if q.Stage.Screens() {
			screens[q.Test]++
		}
		return q.Stage.Screens() && (failed[q.Test] || busy[q.Test] || screens[q.Test] > screensAtOnce)
	})
	r.Reaches = slices.DeleteFunc(r.Reaches, func(reach fault.Reach) bool { return failed[reach.Test] && !reach.Reached })
}
