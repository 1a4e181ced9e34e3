package hunt

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/flakekit/flakekit/internal/fault"
	"github.com/flakekit/flakekit/internal/gotest"
	"github.com/flakekit/flakekit/stress"
)

func (h *hunter) newTiming(pkg *gotest.Package, s *suite, traces [][]*fault.Record, conflictsKnown <-chan struct{}) *timing {
	words := newNarrator(pkg, traces)
	t := &timing{
		suite: s, pkg: pkg, controls: traces, conflictsKnown: conflictsKnown,
		explained: func(l lead) bool {
			f := *l.event.Failure
			lines := []fault.Frame{{At: f.Location}}
			if asked := l.asked(); isConflict(f) && asked != nil && asked.Code == http.StatusConflict {
				lines = append(lines, asked.Frames...)
			}
			reason, _ := words.ignored(lines)
			return reason != "" || h.hasRace(pkg, func(v *verdict) bool {
				return v.proof[0].failure.Location == f.Location || isConflict(f) && slices.ContainsFunc(lines, func(line fault.Frame) bool { return line.At == v.site })
			})
		},
		found: func(known *suspect) {
			f := words.finding(known)
			fmt.Fprintf(h.Log, "%-9s %s: %s\n", "timing", f.Site, f.Summary)
		},
	}
	for _, delay := range planDelays(traces, h.config.Faults, h.config.MaxDelay) {
		t.screens = append(t.screens, &screen{Delay: delay})
	}
	for _, test := range h.report.Tests {
		if test.Package == pkg.ImportPath && test.Runs == h.report.Runs {
			t.tests++
		}
	}
	h.timings = append(h.timings, t)
	return t
}

// concludeTimings adds the timing findings, those that need the least delay first.
func (h *hunter) concludeTimings() {
	r := h.report
	var findings []stress.Finding
	var byItself []string
	unfinished, open := 0, 0
	for _, t := range h.timings {
		words := newNarrator(t.pkg, t.controls)
		var blamed []string
		for _, known := range t.suspects {
			failure := *known.event.Failure
			switch {
			case t.explained(known.lead):
			case known.proof != nil:
				f := words.finding(known)
				if findings = append(findings, f); f.Timing.OperatorBug != "" {
					blamed = append(blamed, f.Rivals...)
				}
			default:
				if known.open() {
					open++
				}
				if known.controls.Failures > 0 {
					byItself = add(byItself, place(failure))
				}
				r.Hunt.Unconfirmed = append(r.Hunt.Unconfirmed, stress.Unconfirmed{
					Fault: known.delay.Kind, Package: t.pkg.ImportPath, Test: failure.Test.Name, Location: failure.Location, Message: failure.Message,
					When: words.when(known.delay, known.delay.Length), Reason: cmp.Or(known.doubt, "the runs to repeat it ended too soon"), Log: known.trace.log,
					Failures: known.trials.Failures, Trials: known.trials.Runs, ControlFailures: known.controls.Failures, Controls: known.controls.Runs,
				})
			}
		}
		for _, l := range t.strays {
			found := slices.ContainsFunc(findings, func(f stress.Finding) bool { return f.Location == l.event.Failure.Location })
			if !found && !t.explained(l) {
				byItself = add(byItself, place(*l.event.Failure))
			}
		}
		for _, sc := range t.screens {
			when := words.when(sc.Delay, sc.Length)
			r.Hunt.Delays = append(r.Hunt.Delays, stress.DelayTrial{Package: t.pkg.ImportPath, Fault: sc.Kind, When: when, Done: sc.done, Reason: sc.trouble})
			if !sc.done {
				unfinished++
			}
			for _, s := range sc.surplus {
				if line := words.site(s.Frames); s.gross() && !slices.Contains(blamed, line) {
					blamed = append(blamed, line)
					r.Notes = append(r.Notes, fmt.Sprintf("this may be an operator bug, though no finding shows it: in a trial in which %s, %s", when, words.describe(s)))
				}
			}
		}
	}
	slices.SortStableFunc(findings, func(a, b stress.Finding) int {
		return cmp.Or(cmp.Compare(a.Timing.LeastMillis, b.Timing.LeastMillis), compareSites(a.Site, b.Site))
	})
	for i, f := range findings {
		f.ID = "t" + strconv.Itoa(i+1)
		r.Findings = append(r.Findings, f)
	}
	if len(byItself) > 0 && r.FailedRuns == 0 {
		r.Gaps = append(r.Gaps, "the first controls passed, but later runs failed with no delay, at "+listed(byItself)+": measure that with flakekit run")
	}
	if unfinished > 0 {
		r.Gaps = append(r.Gaps, fmt.Sprintf("trials with delays not finished: %d", unfinished))
	}
	if open > 0 {
		r.Gaps = append(r.Gaps, fmt.Sprintf("failures under a delay not yet repeated: %d", open))
	}
}
