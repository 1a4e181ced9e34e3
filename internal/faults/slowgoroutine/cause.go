package slowgoroutine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/flakekit/flakekit/internal/call"
	"github.com/flakekit/flakekit/internal/code/source"
	"github.com/flakekit/flakekit/internal/explain"
	"github.com/flakekit/flakekit/internal/faults/spots"
	"github.com/flakekit/flakekit/internal/result"
	"github.com/flakekit/flakekit/internal/trace"
)

// This file names the cause, which follows from what the two sides of the race are.

// stalled returns the passage at which the goroutine has stalled.
func (q *inquiry) stalled() trace.Passage { return q.culprit().Passage }

func (q *inquiry) culprit() trace.Suspect {
	if culprits := spots.Culprits(q.c); len(culprits) > 0 {
		return culprits[0]
	}
	return trace.Suspect{Passage: trace.Passage{Test: q.test, Spot: q.settings.Only[0]}}
}

// testDid reports whether any of the statements that the test was in during the stall is of some sort.
func (q *inquiry) testDid(such func(location string) bool) bool {
	return slices.ContainsFunc(q.c.Proof[0].Overtakers, func(o trace.Overtaker) bool { return o.Family == call.ByTest && such(o.At) })
}

// startsTimer reports whether the statement on a line has started a timer that ran out during the stall.
func (q *inquiry) startsTimer(location string) bool {
	return slices.ContainsFunc(q.c.Proof[0].Overtakers, func(o trace.Overtaker) bool { return o.Limit > 0 && q.Code.Encloses(location, o.At) })
}

// earlySignal returns the line at which the operator's own code has signalled before its work was done, if the test has
// waited for a signal. Otherwise it returns "".
func (q *inquiry) earlySignal() string {
	for _, frame := range source.Frames(q.culprit().Path) {
		if signal := q.Code.SignalAbove(frame.At); signal != "" && !q.Code.IsForTests(signal) && q.testDid(q.Code.Awaits) {
			return signal
		}
	}
	return ""
}

// isOperators reports whether a passage is in the user's code, and not in that of the tests.
func (q *inquiry) isOperators(p trace.Passage) bool {
	return p.Line != "" && !q.Code.IsForTests(p.Line)
}

// lineOf gives a library's line with the user's that has led there.
func lineOf(p trace.Passage) string {
	if p.Line != "" && !p.IsOwn() {
		return fmt.Sprintf("%s (from %s)", p.At, p.Line)
	}
	return p.At
}

func (q *inquiry) cause(other trace.Overtaker, evidence string) explain.Result {
	stalled, check := q.stalled(), cmp.Or(q.c.Failure().InTest(), q.c.Seen.Test)
	r := explain.Result{Diagnosis: result.Diagnosis{Blame: result.BlameTest, At: other.At, Proof: result.ProofIntervention, Evidence: evidence}}
	r.Timeline, r.Rivals = q.timeline(&other), []string{}
	for _, side := range []trace.Passage{stalled, other.Passage} {
		if side.Family != call.ByTest {
			r.Rivals = append(r.Rivals, cmp.Or(side.Line, side.At))
		}
	}
	first := fmt.Sprintf("%s had to get past %s", who(stalled.Family), lineOf(stalled))
	second := fmt.Sprintf("%s got past %s first", who(other.Family), lineOf(other.Passage))
	if other.Family == stalled.Family && other.Family != call.ByTest {
		second = fmt.Sprintf("another like it got past %s first", lineOf(other.Passage))
	}
	statement := q.Code.StatementAt(other.At)
	isCheck := q.Code.Encloses(other.At, check) || q.Code.Feeds(other.At, check)
	isPoll := q.Code.IsInPoll(other.At) || other.Repeats && q.testDid(q.Code.IsInPoll)
	isTimedWait := statement.Blocks && (isCheck || q.startsTimer(other.At)) || isCheck && q.c.Proof[0].Wait.Path != ""
	switch {
	case other.Limit > 0:
		r.Cause = result.CauseTightTimeout
		r.Why = fmt.Sprintf("%s, but the timeout of %v at %s came first", first, other.Limit, other.At)
		r.Advice = fmt.Sprintf("have the test give the timeout at %s several seconds, or a fake clock", other.At)
		if !q.Code.IsForTests(other.At) {
			r.At = check
		}
	case other.Family == call.ByTest && other.Test != q.test && q.c.Seen.Parallel != "":
		r.Cause, r.At = result.CauseLostUpdate, q.c.Seen.Parallel
		r.Why = fmt.Sprintf("%s, but %q, which runs in parallel, changed what they share at %s first", first, other.Test, other.At)
		r.Advice = fmt.Sprintf("take out the Parallel at %s, or give each test its own copy of what %s changes", r.At, other.At)
	case stalled.Family == call.ByTest:
		r.Cause, r.At = result.CauseMissedState, check
		r.Why = fmt.Sprintf("%s, but %s, and ended the state that the test expects", first, second)
		r.Advice = fmt.Sprintf("keep that goroutine from %s until the check at %s is done, or expect what holds afterwards", cmp.Or(other.Line, other.At), check)
	case other.Family != call.ByTest:
		r.Cause, r.At = result.CauseEventOrder, check
		r.Why = first + ", but " + second
		r.Advice = "have the second goroutine wait for the first, or guard both steps with one lock"
		if other.Family == stalled.Family {
			r.Advice = fmt.Sprintf("make the outcome the same whichever of those goroutines is first. If any order will do, have the check at %s accept any order", check)
		}
		if q.isOperators(stalled) && q.isOperators(other.Passage) {
			r.Blame, r.At = result.BlameOperator, stalled.Line
		}
	case stalled.Test != q.c.Seen.Test && stalled.Test != "" && !strings.HasPrefix(q.c.Seen.Test, stalled.Test+"/"):
		r.Cause, r.At = result.CauseLeftover, cmp.Or(q.Declared(stalled.Test), check)
		r.Why = fmt.Sprintf("%s, but %q ended without waiting for it, and this test went on at %s", first, stalled.Test, other.At)
		r.Advice = fmt.Sprintf("have %q wait until that goroutine has returned", stalled.Test)
	case isPoll || isTimedWait:
		r.Cause = result.CauseTightTimeout
		r.Why = fmt.Sprintf("%s, but the wait at %s gave up first", first, other.At)
		r.Advice = fmt.Sprintf("give the wait at %s several seconds", other.At)
	case isCheck && !statement.Acts:
		r.Cause, r.At = result.CauseEarlyAssertion, check
		r.Why = fmt.Sprintf("%s, but the check at %s came first", first, check)
		r.Advice = fmt.Sprintf("poll until the check at %s holds, or wait for a signal from that goroutine", check)
	default:
		r.Cause = result.CauseEarlyAction
		r.Why = first + ", but " + second
		r.Advice = fmt.Sprintf("before %s, wait for a sign that the goroutine has got past %s", other.At, cmp.Or(stalled.Line, stalled.At))
	}
	// A wait in the test would hide that.
	if signal := q.earlySignal(); signal != "" && (r.Cause == result.CauseEarlyAssertion || r.Cause == result.CauseEarlyAction) {
		r.Blame, r.At = result.BlameOperator, signal
		r.Why += ", though the test had waited for a signal"
		r.Advice = fmt.Sprintf("give the signal at %s only once the work is done. If it promises no such thing, %s", signal, r.Advice)
	}
	return r
}

func (q *inquiry) unknown() explain.Result {
	why := "nothing that went on during the stall was shown to be the other side of the race"
	if q.next != nil {
		why = "the runs that would have shown it were not made"
	}
	return explain.Result{Diagnosis: result.Diagnosis{Cause: result.CauseUnknown, Blame: result.BlameUnknown, Why: why}, Timeline: q.timeline(nil)}
}

// timeline has the stall, the other side if that is known, and the failure.
func (q *inquiry) timeline(other *trace.Overtaker) []result.Step {
	stepOf := func(p trace.Passage, what string) result.Step {
		return result.Step{Millis: -float64(p.Before) / float64(time.Millisecond), Rival: p.Family != call.ByTest, Site: p.At, Action: who(p.Family), Result: what}
	}
	stall := stepOf(q.stalled(), fmt.Sprintf("stalls for %d ms", length(q.settings).Milliseconds()))
	stall.Delayed = true
	steps := []result.Step{stall}
	if other != nil {
		step := stepOf(other.Passage, "goes on")
		step.Passing = "comes after the stall"
		if other.Limit > 0 {
			step.Result, step.Passing = fmt.Sprint("starts a timer of ", other.Limit), "doesn't run out"
		}
		if other.Test != q.c.Seen.Test {
			step.Action += " (" + other.Test + ")"
		}
		steps = append(steps, step)
	}
	steps = append(steps, result.Step{Site: q.c.Failure().Location, Action: "the test", Result: "fails", Refused: true})
	slices.SortStableFunc(steps, func(a, b result.Step) int { return cmp.Compare(a.Millis, b.Millis) })
	began := steps[0].Millis
	for i := range steps {
		steps[i].Millis -= began
	}
	return steps
}
