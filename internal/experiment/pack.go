package experiment

import (
	"reflect"
	"slices"

	"github.com/flakekit/flakekit/internal/probe"
)

// Pack returns the questions for one more run, or nil if none should start now. running
// holds the questions of the runs under way.
//
// Runs are what a hunt must save. So a run starts only while a question of the earliest stage
// is open: were confirming to run ahead, the failures that are found or narrowed later would need
// as many runs again. In a hurry, time is what must be saved, and any question starts a run.
// In a run that does start, a test's failure is followed up before the test is screened for more.
func (h *History) Pack(wanted, running []Question, hurry bool) []Question {
	stage, underWay, narrowing := Confirm, map[string]int{}, false
	for _, q := range running {
		underWay[q.errand()]++
		if q.Sequence == nil {
			stage = min(stage, q.Stage)
			narrowing = narrowing || q.Stage == Narrow
		}
	}
	var open []Question
	for _, q := range wanted {
		if errand := q.errand(); underWay[errand] > 0 {
			underWay[errand]--
			continue
		}
		if q.Sequence != nil { // It can't ride along, so it would save no run by waiting.
			return []Question{q}
		}
		stage = min(stage, q.Stage)
		open = append(open, q)
	}
	sortForPacking(open)
	due := slices.ContainsFunc(open, func(q Question) bool { return hurry || min(q.Stage, Confirm) == stage })
	if !due || !hurry && stage == Narrow && narrowing {
		return nil
	}
	run := packed{history: h, orders: map[string]probe.Order{}, asked: map[string]bool{}}
	for _, q := range open {
		if run.fits(q) {
			run.add(q)
		}
	}
	return run.questions
}

// errand returns a key that a running question shares with the questions that it makes needless.
func (q Question) errand() string {
	if q.Varies {
		return q.Fault + " in " + q.Test
	}
	return q.key()
}

// sortForPacking puts narrowing first, since later questions wait on each step of it, and screening last. Among
// screening questions the most wanted schedule goes first, so that neighbouring tests get the same schedule.
func sortForPacking(questions []Question) {
	demand := map[probe.Schedule]int{}
	for _, q := range questions {
		if q.Stage == Screen {
			demand[q.Order().Schedule]++
		}
	}
	rank := func(q Question) int {
		switch q.Stage {
		case Narrow:
			return -len(questions) - 2
		case Confirm:
			return -len(questions) - 1
		case Spare:
			return 0
		}
		return -demand[q.Order().Schedule]
	}
	slices.SortStableFunc(questions, func(a, b Question) int { return rank(a) - rank(b) })
}

// packed is a run that is being filled.
type packed struct {
	history   *History
	questions []Question
	risky     []Question
	orders    map[string]probe.Order
	asked     map[string]bool
}

func (p *packed) add(q Question) {
	p.questions = append(p.questions, q)
	p.asked[q.Test] = true
	if q.Risky {
		p.risky = append(p.risky, q)
	}
	for test, order := range q.AllOrders() {
		p.orders[test] = order
	}
}

func (p *packed) fits(q Question) bool {
	for test, order := range q.AllOrders() {
		if given, taken := p.orders[test]; taken && !reflect.DeepEqual(given, order) {
			return false
		}
	}
	threatened := slices.ContainsFunc(p.risky, func(other Question) bool { return p.history.threatens(other, q) })
	threatens := q.Risky && slices.ContainsFunc(p.questions, func(other Question) bool { return p.history.threatens(q, other) })
	return !p.asked[q.Test] && !threatened && !threatens
}

// threatens reports whether the failure that a risky question invites would spoil another's answer.
func (h *History) threatens(risky, q Question) bool {
	p := pair{risky.Test, q.Test}
	switch {
	case len(h.answers[risky.Test]) > 0 && h.answers[risky.Test][0].Frame:
		return true // No test runs after a failed start-up.
	case h.survived[p] || h.AlwaysFails(risky.Test):
		return false
	case h.Lean(risky.Test, q.Test):
		return slices.Index(h.tests, risky.Test) < slices.Index(h.tests, q.Test)
	}
	// Neighbours may have failed together by chance, and a control that passes shows that.
	return h.blocked[p] && (q.Fault != "" || h.TimesAsked(q) > len(h.Answers(q)))
}

// NeedsWhole reports whether a question can be answered only by a run of the whole suite.
func (h *History) NeedsWhole(q Question) bool {
	for test := range q.Orders {
		if h.needWhole[test] || test == q.Test && (len(h.answers[test]) == 0 || h.answers[test][0].Frame) {
			return true
		}
	}
	return q.Whole
}

// Part returns the tests that a run needs for the questions, or nil if it needs the whole suite.
func (h *History) Part(questions []Question) []string {
	needed, groups := map[string]bool{}, map[string]bool{}
	for _, q := range questions {
		if h.NeedsWhole(q) {
			return nil
		}
		for test := range q.AllOrders() {
			needed[test] = test != ""
			for _, group := range h.groups[test] {
				groups[group] = true
			}
		}
	}
	return slices.DeleteFunc(slices.Clone(h.tests), func(test string) bool {
		return !needed[test] && !slices.ContainsFunc(h.groups[test], func(group string) bool { return groups[group] })
	})
}
