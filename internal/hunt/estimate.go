package hunt

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/flakekit/flakekit/internal/hunt/apierror"
	"github.com/flakekit/flakekit/internal/hunt/evidence"
	"github.com/flakekit/flakekit/internal/hunt/order"
	"github.com/flakekit/flakekit/stress"
)

// These estimate how many trials the questions that are open after the controls lead to, as measured on public
// suites.
const (
	// followUps is how many runs each open question takes, counting the failures that it brings up.
	followUps = 1.5
	// toConfirm is the extra runs for writes that have a rival and no retry, and forChance the extra runs for
	// a test that fails by itself.
	toConfirm, forChance = 3, 8
	// sideBySide is how many runs of a package are mostly under way at a time.
	sideBySide = 3
)

// expectedTrials estimates how many trials the search needs. The review must be of the first controls alone.
func (s *search) expectedTrials() float64 {
	perTest, alone, deepest := map[string]int{}, 0, 0
	// A hunt with --since asks only a few questions at a time, so count the faults that have yet to reach each
	// test.
	for _, reach := range s.review.Reaches {
		if reach.Fault == order.Fault {
			alone = 1
		} else if reach.Applies && !reach.Reached && reach.Fault != apierror.Fault {
			perTest[reach.Test]++
		}
	}
	for _, q := range s.review.Questions {
		if q.Fault == Conflict || q.Fault == apierror.Fault {
			perTest[q.Test]++
		}
	}
	for _, n := range perTest {
		deepest = max(deepest, n)
	}
	trials := followUps * float64(deepest+alone)
	if slices.ContainsFunc(s.review.Questions, func(q evidence.Question) bool { return q.Fault == Conflict && q.Risky }) {
		trials += toConfirm
	}
	failing := slices.DeleteFunc(s.naturalCases(), func(c evidence.Case) bool {
		_, lost := c.Seen.Lost()
		return lost
	})
	if deepest > 1 {
		trials += forChance * float64(min(len(failing), 2))
	}
	return trials
}

// estimate says how long the hunt is likely to take, and what helps if that is more than its budget.
func (h *hunter) estimate() {
	r := h.report
	var trials, width float64
	for _, s := range h.searches {
		trials += s.expectedTrials()
		if s.suite == nil || s.suite.Overlaps() {
			width += sideBySide
		}
	}
	width = max(width, 1) // Suites with fixed ports take turns.
	if h.config.Parallel > 0 {
		width = min(width, float64(h.config.Parallel))
	}
	each := max(r.Load.RunCPUSeconds/max(r.Load.CPUs, 1), r.Load.RunSeconds/width)
	expected := &stress.Expected{Trials: int(math.Ceil(trials)), Seconds: math.Round(r.Seconds + trials*each)}
	r.Hunt.Expected = expected
	total := time.Duration(expected.Seconds) * time.Second
	fmt.Fprintf(h.config.Log, "expecting about %d more runs, and %v in all\n", expected.Trials, total)
	if total > h.budget.length {
		fmt.Fprintf(h.config.Log, "that is more than the budget of %v: give --budget %v, hunt less with --since, --shard or --faults, or go on afterwards with --resume\n",
			h.budget.length, (total*3/2 + time.Minute).Truncate(time.Minute))
	}
}

// timeLeft goes by the estimate for as long as the hunt keeps to it, and is otherwise 0.
func (h *hunter) timeLeft(elapsed time.Duration) time.Duration {
	expected := h.report.Hunt.Expected
	if expected == nil || h.config.resumed != nil {
		return 0
	}
	total := time.Duration(expected.Seconds) * time.Second
	if total > h.budget.length {
		return 0
	}
	return max(total-elapsed, 0)
}
