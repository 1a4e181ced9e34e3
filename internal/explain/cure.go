package explain

import (
	"fmt"

	"github.com/flakekit/flakekit/internal/experiment"
	"github.com/flakekit/flakekit/internal/run/gotest"
)

// An order must get the test past its failure leastCured times, whatever the odds: a wait that only makes the failure
// rarer is not its cause. It gets no more than mostProving runs.
const leastCured, mostProving = 3, 6

// Cure counts the runs that put an order to the test. The failure has come in none with the order enforced.
type Cure struct {
	// Like counts the failure in the runs with the fault alone.
	Like experiment.Count
	// Cured have had the order enforced. Under its sham the failure has Stayed, or the test has been Spared.
	Cured, Stayed, Spared int
}

// Weigh returns the evidence in words, if the order is proved. Otherwise it returns the runs that it still takes, which are
// none if it can't be.
func (c Cure) Weigh() (evidence string, moreCured, moreShams int) {
	with := experiment.Count{Failures: c.Like.Failures + c.Stayed, Runs: c.Like.Runs + c.Stayed + c.Spared}
	tally := experiment.Tally{Chased: true, With: with}
	// The first run isn't counted: of all that were tried, the order was chosen for it.
	for range c.Cured - 1 {
		tally.AddWithout(false, true)
	}
	moreCured = max(leastCured-c.Cured, 0)
	if moreCured == 0 && tally.Verdict() == experiment.Unknown {
		moreCured = 1
	}
	if c.Stayed == 0 {
		moreShams = 1
	}
	switch {
	case tally.Verdict() == experiment.Refuted || c.Cured+moreCured > mostProving || c.Spared >= leastCured:
		return "", 0, 0
	case moreShams+moreCured > 0:
		return "", moreCured, moreShams
	}
	return fmt.Sprintf("it got past that line %d times of %[1]d with that order enforced, and failed %d of %d in like runs without", c.Cured, with.Failures, with.Runs), 0, 0
}

// FailsBelow reports whether a failure is further down its test than another.
func FailsBelow(f, other gotest.Failure) bool {
	file, line := gotest.SplitLocation(f.InTest())
	otherFile, otherLine := gotest.SplitLocation(other.InTest())
	return file == otherFile && line > otherLine
}
