package fault

import (
	"slices"
	"time"

	"github.com/flakekit/flakekit/internal/experiment"
	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/result"
)

// Review is the state of a package's hunt, as the faults read it from the history.
type Review struct {
	// Questions are all that are wanted now, each as often as it is wanted.
	Questions []experiment.Question
	Cases     []Case
	Sites     []Site
	Reaches   []Reach
	// Notes are for the report.
	Notes []string
}

// Ask adds questions.
func (r *Review) Ask(questions ...experiment.Question) {
	r.Questions = append(r.Questions, questions...)
}

// Pursue adds a case, and the questions that it still takes. To tell a fault's part in a failure that also comes by
// itself takes many runs, and that failure is a finding whatever they show. So those get only a share of the hunt.
func (r *Review) Pursue(s Suite, c Case, questions []experiment.Question) {
	if len(questions) > 0 && s.History.ByItself(c.Seen).Failures > 0 {
		for i := range questions {
			questions[i].ForChance = true
		}
		if s.ChanceIsSpent {
			c.Reason, questions = "it also fails by chance, and such failures have had their share of the budget: try flakekit chase --at that line", nil
		}
	}
	r.Cases = append(r.Cases, c)
	r.Ask(questions...)
}

// Confirms reports whether a's failure is a finding.
func (r *Review) Confirms(a experiment.Answer) bool { return r.hasVerdict(a, experiment.Confirmed) }

// Refutes reports whether a's failure has been looked into, and didn't follow from its fault.
func (r *Review) Refutes(a experiment.Answer) bool { return r.hasVerdict(a, experiment.Refuted) }

func (r *Review) hasVerdict(a experiment.Answer, verdict experiment.Verdict) bool {
	return slices.ContainsFunc(r.Cases, func(c Case) bool { return c.Verdict == verdict && c.Seen.Mark() == a.Mark() })
}

// Follows reports whether a fault is still looking into a's failure.
func (r *Review) Follows(a experiment.Answer) bool {
	return slices.ContainsFunc(r.Cases, func(c Case) bool { return c.IsOpen() && c.Seen.Mark() == a.Mark() })
}

// Case is an experiment, and what a report needs to know of it.
type Case struct {
	experiment.Experiment
	// When completes "it failed when", if the intervention has no fault.
	When string
	// Write is the call path of the test's write that it is about, if it is about one.
	Write string
	// Forced says that it has failed only by means that no real run has.
	Forced bool
	// Polluter is the test that must come first, if one must. Dependent says that the test has failed for lack of
	// those before it.
	Polluter  string
	Dependent bool
	// Least is a stall below the intervention's that has brought the failure about too, or 0.
	Least time.Duration
	// Passes holds the answers to compare the proof with, where the controls won't do.
	Passes []experiment.Answer
}

// IsOpen reports whether more runs may yet decide the case.
func (c Case) IsOpen() bool { return c.Verdict == experiment.Unknown && c.Reason == "" }

// Rearranges reports whether the case is about the sequence of the tests.
func (c Case) Rearranges() bool { return c.Dependent || c.Intervention.Sequence != nil }

// Site is the verdict on one call path through which a test writes.
type Site struct {
	Path    string
	Verdict result.SiteVerdict
	Reason  string
	Rivals  []string // call paths
	// Lost is a failure of its test on a 409 that nobody forced, if there was one.
	Lost *experiment.Mark
}

// Reach says whether a fault, or one schedule of it, has reached one test.
type Reach struct {
	Test, Fault string
	// Schedule is set if the fault has several, and When then describes it.
	Schedule probe.Schedule
	When     string
	// Applies is false if the test has nothing for the fault to act on.
	Applies, Reached bool
	// Reason says why a fault that applies will not reach the test.
	Reason string
}
