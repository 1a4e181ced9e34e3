package experiment

import "math"

// Verdict says whether a failure follows from a fault.
type Verdict int

// The verdicts.
const (
	Unknown Verdict = iota // not known yet
	Confirmed
	Refuted
)

const (
	// The odds for "the fault causes it" against "it makes no difference" that decide.
	// Where there is no difference, odds of n to 1 are ever reached at most once in n times,
	// however often one looks. That is on average over the natural rates that are expected.
	confirmingOdds, refutingOdds = 200, 1.0 / 12
	doubt                        = 10
	// leastFailures is for a finding, whatever the odds.
	leastFailures = 3
	// A hunt looks at hundreds of possible failures, and a chase at one known failure, so a chase needs less
	// evidence.
	chasingOdds, leastChased = 15, 2
	// MostRuns bounds each side of a tally. What is still open then stays unknown.
	MostRuns = 20
	// byLuck is the chance that a failure which is still there stays away for as long as PassesToRuleOut says.
	byLuck = 0.05
	// directRate stands for the chance, in truth nil, of a failure on a 409 with no conflict.
	directRate = 0.05
)

// What is expected before any run: most tests seldom fail on their own, and a fault that
// matters fails its test most of the time.
var (
	naturalRate = beta{0.5, 1.2}
	faultRate   = beta{6, 1}
)

// beta is a belief about a rate, as if so many failures and passes had been seen.
type beta struct{ failures, passes float64 }

// logChance returns the logarithm of the chance of one sequence with those counts.
func (b beta) logChance(c Count) float64 {
	logBeta := func(x, y float64) float64 {
		gx, _ := math.Lgamma(x)
		gy, _ := math.Lgamma(y)
		gxy, _ := math.Lgamma(x + y)
		return gx + gy - gxy
	}
	return logBeta(b.failures+float64(c.Failures), b.passes+float64(c.Runs-c.Failures)) - logBeta(b.failures, b.passes)
}

// Count is the failures in a number of runs.
type Count struct{ Failures, Runs int }

// Add counts one more run.
func (c *Count) Add(failed bool) {
	c.Runs++
	if failed {
		c.Failures++
	}
}

// Rate estimates the chance that a run has the failure. That is known to happen, so the estimate is never 0, nor is it 1.
func (c Count) Rate() float64 {
	return float64(max(c.Failures, 1)) / float64(max(c.Runs, c.Failures, 1)+1)
}

// PassesToRuleOut returns how many runs in a row must pass to show that a failure with this count has gone.
func (c Count) PassesToRuleOut() int {
	return max(leastFailures, int(math.Ceil(math.Log(byLuck)/math.Log(1-c.Rate()))))
}

// Tally counts one failure in the runs with a fault and without it. Runs are only ever
// added, and the first verdict stands.
type Tally struct {
	With, Without Count
	// Direct says that the failure is the fault's own error, so no run without it is needed.
	Direct bool
	// Doubted says that something else points to chance, so it takes longer odds.
	Doubted bool
	// Chased says that the failure was named before any run.
	Chased bool

	compared bool // a run without the fault was made like those with it
	verdict  Verdict
}

// AddWith adds a run with the fault.
func (t *Tally) AddWith(failed bool) {
	t.With.Add(failed)
	t.judge()
}

// AddWithout adds a run without it. alike says that it was made in the same way and under
// the same load as those with it, which the first controls were not.
func (t *Tally) AddWithout(failed, alike bool) {
	t.Without.Add(failed)
	t.compared = t.compared || alike
	t.judge()
}

// Verdict returns what the runs so far show. The rule is the same for every fault.
func (t Tally) Verdict() Verdict { return t.verdict }

func (t Tally) odds() float64 {
	with := faultRate.logChance(t.With)
	if t.Direct {
		return math.Exp(with - float64(t.With.Failures)*math.Log(directRate) - float64(t.With.Runs-t.With.Failures)*math.Log(1-directRate))
	}
	pooled := Count{t.With.Failures + t.Without.Failures, t.With.Runs + t.Without.Runs}
	return math.Exp(with + naturalRate.logChance(t.Without) - naturalRate.logChance(pooled))
}

func (t *Tally) judge() {
	if t.verdict != Unknown {
		return
	}
	raised := t.With.Failures*t.Without.Runs > t.Without.Failures*t.With.Runs
	odds, needed, least := t.odds(), float64(confirmingOdds), leastFailures
	if t.Chased {
		needed, least = chasingOdds, leastChased
	}
	if t.Doubted {
		needed *= doubt
	}
	switch {
	case odds >= needed && t.With.Failures >= least && (t.Direct || t.compared && raised):
		t.verdict = Confirmed
	case odds <= refutingOdds && t.With.Runs >= leastFailures:
		t.verdict = Refuted
	case !t.Direct && !raised && min(t.With.Runs, t.Without.Runs) >= 2*leastFailures:
		t.verdict = Refuted
	}
}

// Needs returns the fewest further runs that would decide, if they went as the runs so far
// suggest. Both are 0 if it is decided, or can't be within MostRuns.
func (t Tally) Needs() (with, without int) {
	if t.verdict != Unknown {
		return 0, 0
	}
	promising := 2*t.With.Failures >= t.With.Runs
	for _, fails := range []bool{promising, !promising} {
		for total := 1; total <= 2*MostRuns; total++ {
			for without := range total + 1 {
				if t.decidedBy(total-without, without, fails) {
					// Mixed results under the fault mean little without as many controls to compare them with.
					return total - without, max(without, t.lackingControls())
				}
			}
		}
	}
	return 0, 0
}

func (t Tally) lackingControls() int {
	if t.Direct || t.With.Failures == 0 {
		return 0
	}
	return min(t.With.Runs, MostRuns) - t.Without.Runs
}

func (t Tally) decidedBy(with, without int, fails bool) bool {
	if with > 0 && t.With.Runs+with > MostRuns || without > 0 && (t.Direct || t.Without.Runs+without > MostRuns) {
		return false
	}
	for range without {
		t.AddWithout(false, true)
	}
	for range with {
		t.AddWith(fails)
	}
	return t.verdict != Unknown
}
