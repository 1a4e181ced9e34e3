package schedule

import (
	"slices"

	"github.com/flakekit/flakekit/internal/fault"
	"github.com/flakekit/flakekit/internal/hunt/evidence"
)

// A test that fails in many controls is hard to compare with them. It is compared with its
// cure: a schedule that slows the other side of the race.

func failsInEveryControl(h *evidence.History, seen evidence.Answer) bool {
	return h.AlwaysFails(seen.Test) && !slices.ContainsFunc(h.Of(seen.Test), func(a evidence.Answer) bool {
		return a.Trial.First && !a.FailedLike(*seen.Failure)
	})
}

// failsOften reports whether a failure has come in more than half of its test's controls, or in
// a third if the test, which may fail at several lines, failed in all of the first.
func failsOften(h *evidence.History, seen evidence.Answer) bool {
	count := h.ByItself(seen)
	return 2*count.Failures > count.Runs || h.AlwaysFails(seen.Test) && count.Failures > 1 && 3*count.Failures >= count.Runs
}

// enoughControls is how many it takes to say that a test often fails, unless it always has.
const enoughControls = 6

func lackingControls(h *evidence.History, seen evidence.Answer) int {
	control := evidence.Control(seen.Test, nil)
	if h.AlwaysFails(seen.Test) || h.Stuck(control) != "" {
		return 0
	}
	return max(0, enoughControls-max(len(h.Controls(control)), len(h.Answers(control))))
}

// cure returns the schedule under which the test has passed most surely, of those that slow
// the other side of the race. It is nil if there is none.
func (s Strategy) cure(l lead) (cure *fault.Order) {
	failures := map[string]int{}
	var candidates []fault.Order
	for _, order := range s.schedules() {
		opposite := order.Hold != fault.SlowStart && (order.Hold == fault.SlowTest) != (l.order.Hold == fault.SlowTest)
		for _, a := range l.history.Answers(screenOf(l.history, l.seen.Test, order)) {
			if a.Failure != nil {
				failures[order.Hold]++
			} else if opposite && len(a.Holds) > 0 {
				candidates = append(candidates, order)
			}
		}
	}
	for _, order := range candidates {
		if cure == nil || failures[order.Hold] < failures[cure.Hold] {
			cure = &order
		}
	}
	return cure
}

// againstCure weighs a lead's schedule against its cure, and returns the question for the
// cure. There is no narrowing, since anything seems to fail a test that mostly fails anyway.
func (s Strategy) againstCure(l lead) (c evidence.Case, without evidence.Question) {
	cure := s.cure(l)
	if cure == nil {
		return c, without
	}
	without = question(*cure, []string{l.seen.Test}, nil)
	without.Risky = false
	l.doubted = false // Such a test fails under most schedules.
	c = l.weigh(l.question([]string{l.seen.Test}, nil), l.history.Answers(without))
	c.Cure = cure
	return c, without
}
