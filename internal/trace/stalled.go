package trace

import (
	"slices"
	"time"

	"github.com/flakekit/flakekit/internal/fault"
)

// TimedOut returns the timeout of the wait that a test failed by, and for how much of that wait
// something was held. Both are 0 unless it failed as a wait ran out.
func (r *Run) TimedOut(test string) (limit, held time.Duration) {
	const atOnce = 100 * time.Millisecond
	failedAt := r.FailedAt(test)
	i := slices.IndexFunc(r.Records, func(w *fault.Record) bool {
		ranOut := w.What == fault.Waited && !w.Lasting && w.Limit > 0 && w.End.Sub(w.Start) >= w.Limit*9/10
		return ranOut && w.During == test && w.Start.Before(failedAt) && failedAt.Sub(w.End) < atOnce
	})
	if i < 0 {
		return 0, 0
	}
	wait, spans := r.Records[i], r.Spans(test)
	slices.SortFunc(spans, func(a, b Span) int { return a.Start.Compare(b.Start) })
	counted := wait.Start
	for _, span := range spans {
		from, to := span.Start, wait.End
		if from.Before(counted) {
			from = counted
		}
		if span.Release != nil && span.Release.End.Before(to) {
			to = span.Release.End
		}
		if to.After(from) {
			held += to.Sub(from)
			counted = to
		}
	}
	return wait.Limit, held
}

// FailedThrough returns the lines of the calls that led to a test's first failure, if a hook saw that.
func (r *Run) FailedThrough(test string) (lines []string) {
	if i := slices.IndexFunc(r.Records, func(f *fault.Record) bool { return f.What == fault.Failed && f.During == test }); i >= 0 {
		for _, frame := range r.Records[i].Frames {
			lines = append(lines, frame.At)
		}
	}
	return lines
}
