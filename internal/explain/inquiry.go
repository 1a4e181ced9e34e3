package explain

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/flakekit/flakekit/internal/code/source"
	"github.com/flakekit/flakekit/internal/experiment"
	"github.com/flakekit/flakekit/internal/result"
	"github.com/flakekit/flakekit/internal/run/gotest"
	"github.com/flakekit/flakekit/internal/trace"
)

// The traces of up to mostRead failing runs are each compared with those of up to mostRead passing runs.
const mostRead = 3

// Inquiry is the search for the cause of one finding.
type Inquiry struct {
	History *experiment.History
	TraceOf func(experiment.Answer) (*trace.Run, error)
	Code    *source.Code
	// Fault is the question that brings the failure about. Failing has answers with the failure, and Passing answers
	// in which the test has passed.
	Fault            experiment.Question
	Failing, Passing []experiment.Answer
	// Polluter is as in Input.
	Polluter gotest.Test
	// Amplifiers are delays to try, if the Fault is none. An order can be put to the test only under one that makes the
	// failure come every time.
	Amplifiers []experiment.Question
	// Compared, if it is set, is given each pair of runs that is read.
	Compared func(Input)

	// next and err are what the present review has come to.
	next      []experiment.Question
	err       error
	concluded *Result
	runs      map[*experiment.Trial]*trace.Run
	compared  map[[2]*experiment.Trial]*comparison
}

// Review goes through the answers so far, and returns the questions that it still takes. While there are any, the
// cause is unknown.
func (q *Inquiry) Review() (Result, []experiment.Question, error) {
	if q.concluded != nil {
		return *q.concluded, nil, nil
	}
	q.next = nil
	r := q.investigate()
	switch {
	case q.err != nil:
		return Result{}, nil, q.err
	case q.next != nil:
		c := q.compare(q.Failing[0], q.Fault, q.passing()[0])
		open := unknown(c)
		open.why = "the runs that would have shown it were not made"
		return c.result(open), q.next, nil
	}
	q.concluded, q.runs, q.compared = &r, nil, nil
	return r, nil, nil
}

// Plain returns the cause if the failure itself names it, and otherwise an unknown one.
func (q *Inquiry) Plain() (Result, error) { return q.read([]rule{dataRace, outlivedItsTest}), q.err }

func (q *Inquiry) investigate() Result {
	first := slices.Concat(plainRules, misdeeds)
	// What a late start or an earlier test leaves undone can look like a controller's mistake.
	undone := q.Fault.Order().At.IsStart() || len(earlier(q.Failing[0], q.Fault)) > 0
	if undone {
		first = plainRules
	}
	if r := q.read(first); r.Cause != result.CauseUnknown {
		return r
	}
	t := q.trialsUnder(q.Amplifiers)
	if t == nil {
		return q.read(misdeeds)
	}
	f := t.findOrder()
	// An amplifier that slows the controllers can only show what the test is too quick for. It may be too slow.
	if f == nil && q.next == nil && t.base.Explains && !t.base.Order().At.PausesTest() {
		pauses := slices.DeleteFunc(slices.Clone(q.Amplifiers), func(a experiment.Question) bool { return !a.Order().At.PausesTest() })
		if other := q.trialsUnder(pauses); other != nil {
			f = other.findOrder()
			if f != nil {
				t = other
			}
		}
	}
	r := q.read(slices.Concat(misdeeds, lastRules))
	if f != nil {
		if r.Blame == result.BlameOperator && !undone {
			f.waits = nil
			f.advice += fmt.Sprintf(". But look at %s first, since a wait may hide a bug there: %s", r.At, r.Why)
		}
		r = t.c.result(f)
	}
	if t.base.Explains {
		runs := len(q.History.Answers(t.base))
		r.Amplifier, r.Amplified = t.base, experiment.Count{Failures: runs, Runs: runs}
	}
	return r
}

// trialsUnder returns nil if nothing is known yet to bring the failure about often enough.
func (q *Inquiry) trialsUnder(amplifiers []experiment.Question) *trials {
	base, failing := q.base(amplifiers)
	if failing == nil {
		return nil
	}
	return &trials{Inquiry: q, base: base, seen: failing[0], c: q.compare(failing[0], base, q.passing()[0])}
}

// read has some rules read each pair of a failing and a passing run.
func (q *Inquiry) read(rules []rule) Result {
	var results []Result
	for _, failing := range q.Failing[:min(len(q.Failing), mostRead)] {
		for _, passing := range q.passing() {
			results = append(results, q.compare(failing, q.Fault, passing).read(rules))
		}
	}
	return agreed(results)
}

// passing returns the answers to compare with, or else one with no Trial.
func (q *Inquiry) passing() []experiment.Answer {
	if len(q.Passing) == 0 {
		return []experiment.Answer{{}}
	}
	return q.Passing[:min(len(q.Passing), mostRead)]
}

func (q *Inquiry) compare(failing experiment.Answer, asked experiment.Question, passing experiment.Answer) *comparison {
	key := [2]*experiment.Trial{failing.Trial, passing.Trial}
	if c := q.compared[key]; c != nil {
		return c
	}
	in := Input{Failure: *failing.Failure, Failing: q.runOf(failing), Earlier: earlier(failing, asked), Polluter: q.Polluter, Code: q.Code}
	in.Failure.Test.Name = failing.Test
	if passing.Trial != nil {
		in.Passing = q.runOf(passing)
	}
	if q.Compared != nil {
		q.Compared(in)
	}
	if q.compared == nil {
		q.compared = map[[2]*experiment.Trial]*comparison{}
	}
	q.compared[key] = compare(in)
	return q.compared[key]
}

// runOf returns an empty run if it can't be read, and keeps the error for Review.
func (q *Inquiry) runOf(a experiment.Answer) *trace.Run {
	if run := q.runs[a.Trial]; run != nil {
		return run
	}
	run, err := q.TraceOf(a)
	if err != nil {
		q.err = cmp.Or(q.err, err)
		return &trace.Run{}
	}
	if q.runs == nil {
		q.runs = map[*experiment.Trial]*trace.Run{}
	}
	q.runs[a.Trial] = run
	return run
}

// earlier returns the tests before an answer's that a question disturbs.
func earlier(a experiment.Answer, q experiment.Question) (tests []string) {
	for _, o := range a.Trial.Outcomes[:a.Place] {
		if !o.Frame && q.Orders[o.Test].Disturbs() {
			tests = append(tests, o.Test)
		}
	}
	return tests
}

// isTheFailure reports whether an answer has the failure, through the same call if that is in a helper.
func (q *Inquiry) isTheFailure(a experiment.Answer) bool {
	own := q.Failing[0].Failure
	return a.Failure != nil && a.Failure.Location == own.Location && a.Failure.Caller == own.Caller
}

// mostUntelling is how many runs a question may have that don't get as far as the failure.
const mostUntelling = 2

// ask has a question asked so many more times, unless an earlier step of the review is waiting for an answer. telling
// counts its answers so far. It reports whether the question can still be asked.
func (q *Inquiry) ask(question experiment.Question, stage experiment.Stage, telling, times int) bool {
	if q.History.Stuck(question) != "" || q.History.TimesAsked(question) >= telling+mostUntelling {
		return false
	}
	question.Stage = stage
	if q.next == nil || stage == experiment.Confirm && q.next[0].Stage == stage {
		q.next = append(q.next, question.Times(times)...)
	}
	return true
}

// everyTime is how many runs of an amplifier must fail, with none that doesn't.
const everyTime = 3

// base returns the question under which orders are tried, with its answers that have the failure. That is a delay, or a
// control if the failure mostly comes by itself. The answers are nil if there is no such question, or none yet.
func (q *Inquiry) base(amplifiers []experiment.Question) (experiment.Question, []experiment.Answer) {
	failures := func(answers []experiment.Answer) []experiment.Answer {
		return slices.DeleteFunc(slices.Clone(answers), func(a experiment.Answer) bool { return !q.isTheFailure(a) })
	}
	if order := q.Fault.Order(); order.At != "" && order.Act.Fault == "" {
		return q.Fault, failures(q.Failing)
	}
	control := experiment.Control(q.Failing[0].Test, nil)
	plain := q.answersTo(control)
	if q.Fault.Fault == result.NoFault && len(plain) >= everyTime && len(failures(plain)) == len(plain) {
		return control, plain
	}
	for _, amplifier := range amplifiers {
		amplifier.Explains = true
		answers := q.History.Answers(amplifier)
		stage, times := experiment.Confirm, everyTime-len(answers)
		if len(answers) == 0 {
			stage, times = experiment.Narrow, 1
		}
		switch {
		case slices.ContainsFunc(answers, func(a experiment.Answer) bool { return !q.isTheFailure(a) || a.Cut || a.Unlike != "" }):
		case len(answers) >= everyTime:
			return amplifier, answers
		case q.ask(amplifier, stage, len(answers), times):
			return amplifier, nil
		}
	}
	if q.Fault.Fault == result.NoFault && len(plain) >= everyTime && 2*len(failures(plain)) > len(plain) {
		return control, failures(plain)
	}
	return q.Fault, nil
}

// answersTo takes any run that has left the test alone for an answer to a control.
func (q *Inquiry) answersTo(question experiment.Question) []experiment.Answer {
	if question.Fault == "" {
		return q.History.Controls(question)
	}
	return q.History.Answers(question)
}
