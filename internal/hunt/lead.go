package hunt

import (
	"slices"
	"time"

	"github.com/flakekit/flakekit/internal/fault"
	"github.com/flakekit/flakekit/internal/gotest"
)

// lead is a failure that came under a delay.
type lead struct {
	delay fault.Delay
	trace *trace
	event gotest.Event
}

// fired returns the delays that began before the lead's failure.
func (l lead) fired() []*fault.Record {
	return slices.DeleteFunc(slices.Clone(l.trace.records), func(r *fault.Record) bool { return r.Fault != l.delay.Kind || r.Start.After(l.event.At) })
}

// An assertion is reported at its first line, and may call on these later ones.
const assertionLines = 3

// requests returns what was really sent, up to the failure.
func (l lead) requests() []*fault.Record {
	return slices.DeleteFunc(slices.Clone(l.trace.records), func(r *fault.Record) bool { return r.Fault != "" || r.Verb == "" || r.Start.After(l.event.At) })
}

// within reports whether the failing test sent r.
func (l lead) within(r *fault.Record) bool {
	if l.event.IsSpec() {
		return r.Caller == fault.ByTest && r.During == l.event.Test.Name
	}
	return r.Caller == fault.ByTest && (l.event.Test.Name == "" || l.event.Within(r.TestFunc))
}

// asked returns the test's last request before the assertion that failed, or nil.
// Clean-up comes before a failure is reported, so that goes by the line and not by the time.
func (l lead) asked() (last *fault.Record) {
	file, failing := gotest.SplitLocation(l.event.Failure.Location)
	nearest := -1
	for _, r := range l.requests() {
		if !l.within(r) || r.Unwinding {
			continue
		}
		above := 0
		for _, f := range r.Frames {
			if in, line := gotest.SplitLocation(f.At); in == file && line <= failing+assertionLines {
				above = max(above, line)
			}
		}
		if above >= nearest {
			last, nearest = r, above
		}
	}
	return last
}

// culprit returns the delay that was nearest to the assertion. Some delay must have fired.
func (l lead) culprit() *fault.Record {
	fired, asked := l.fired(), l.asked()
	if asked == nil {
		return fired[len(fired)-1]
	}
	for i, r := range fired {
		if asked.Reads() && r.Start.After(asked.End) && i > 0 && l.delay.Kind != fault.SlowController {
			return fired[i-1]
		}
		if r.End.After(asked.Start) {
			return r
		}
	}
	return fired[len(fired)-1]
}

// during reports whether r, which may be anybody's, came while the lead's test ran.
func (l lead) during(r *fault.Record) bool {
	return r.During == l.event.Test.Name || slices.ContainsFunc(l.trace.records, func(own *fault.Record) bool { return own.During == r.During && own.Fault == "" && l.within(own) })
}

// mark is a test's failure at one place, to be looked for in other runs.
type mark struct {
	Test string `json:"test"` // empty for a failure outside any test
	// Namesakes counts the earlier specs that have the same name.
	Namesakes int    `json:"namesakes,omitempty"`
	Location  string `json:"location"`
}

func (l lead) mark() mark {
	m := mark{Test: l.event.Test.Name, Location: l.event.Failure.Location}
	for _, e := range l.trace.events {
		if !e.Begins && e.IsSpec() && e.Test.Name == m.Test && e.At.Before(l.event.At) {
			m.Namesakes++
		}
	}
	return m
}

// in says what became of the test, and returns the event that shows it.
func (m mark) in(t *trace) (state, gotest.Event) {
	ends := slices.DeleteFunc(slices.Clone(t.events), func(e gotest.Event) bool { return e.Begins || e.Test.Name != m.Test })
	ends = ends[min(m.Namesakes, len(ends)):]
	worded := func(e gotest.Event) bool { return e.Failure != nil && e.Failure.Message != "" }
	switch i := slices.IndexFunc(ends, func(e gotest.Event) bool { return worded(e) && e.Failure.Location == m.Location }); {
	case i >= 0:
		return failed, ends[i]
	case len(ends) > 0 && ends[0].Skipped:
		return unreached, ends[0]
	case len(ends) > 0 && !ends[0].Failed:
		return coped, ends[0]
	case len(ends) > 0 && (t.ended || worded(ends[0])):
		return masked, ends[0]
	case !t.ended:
		return pending, gotest.Event{}
	case m.Test == "" && !t.cut && !t.failed() && len(t.records) > 0:
		return coped, gotest.Event{At: time.Now()}
	}
	return unreached, gotest.Event{}
}
