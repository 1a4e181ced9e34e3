package result

import (
	"fmt"

	"github.com/flakekit/flakekit/internal/result/stats"
)

// Rate is a count of failures in a count of runs.
type Rate struct{ Failures, Runs int }

// Interval bounds a rate, from 0 to 1.
type Interval struct {
	Low  float64 `json:"low"`
	High float64 `json:"high"`
}

// Value returns the share of runs that failed, or 0 if there were none.
func (r Rate) Value() float64 { return float64(r.Failures) / float64(max(r.Runs, 1)) }

// Interval returns the 95% Wilson interval.
func (r Rate) Interval() Interval {
	low, high := stats.Wilson(r.Failures, r.Runs)
	return Interval{low, high}
}

// String gives the counts, the rate and the interval.
func (r Rate) String() string {
	if r.Runs == 0 {
		return "0/0"
	}
	return fmt.Sprintf("%d/%d = %s (%s)", r.Failures, r.Runs, Percent(r.Value()), r.Interval())
}

// String gives the bounds as percentages.
func (i Interval) String() string { return Percent(i.Low) + " to " + Percent(i.High) }

// Percent never rounds a rare failure to 0% or a rare pass to 100%.
func Percent(share float64) string {
	if share == 0 || share == 1 {
		return fmt.Sprintf("%.0f%%", 100*share)
	}
	digits := 1
	for gap := min(share, 1-share); gap < 0.001 && digits < 6; gap *= 10 {
		digits++
	}
	return fmt.Sprintf("%.*f%%", digits, 100*share)
}

// Possible reports whether a campaign can have had that rate.
func Possible(r Rate) bool { return 0 <= r.Failures && r.Failures <= r.Runs && r.Runs <= MaxRuns }

// Fisher returns the chance of two rates so far apart, if the true ones are the same.
func Fisher(a, b Rate) float64 { return stats.Fisher(a.Failures, a.Runs, b.Failures, b.Runs) }
