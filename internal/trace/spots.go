package trace

import (
	"slices"
	"strings"
	"time"

	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/run/gotest"
)

// This file sums up what has happened at the points in Go code.

// Passage is a goroutine at such a point.
type Passage struct {
	// Test is the one that the goroutine works for.
	Test string `json:"test"`
	probe.Spot
	// N counts the earlier passages of the spot in that test.
	N int `json:"n,omitempty"`
	// Line is the user's innermost line that has led there, or "".
	Line string `json:"line,omitempty"`
	// Before is how long before the failure it came.
	Before time.Duration `json:"before"`
}

// IsOwn reports whether the point is in the user's code.
func (p Passage) IsOwn() bool {
	file, _ := gotest.SplitLocation(p.At)
	return strings.HasPrefix(p.Line, file+":")
}

// Suspect is a passage at which a fault has done something, and that may have a part in a failure.
type Suspect struct {
	Passage
	Fault string `json:"fault"`
	// Since is as in probe.Record.
	Since time.Duration `json:"since,omitempty"`
	// Path is the call path that has led there.
	Path string `json:"path,omitempty"`
}

// Overtaker is a passage that came while a goroutine was stalled, or the start of a timer that ran out then.
type Overtaker struct {
	Passage
	// Repeats says that it came more than once. Limit is set for a timer.
	Repeats bool          `json:"repeats,omitempty"`
	Limit   time.Duration `json:"limit,omitempty"`
}

// addSpot also takes the records that follow a failure, since a survey writes its own late.
func (o *Outcome) addSpot(r *probe.Record) {
	switch {
	case r.What == probe.Reached && r.Holdable == probe.AtStep:
		o.Reached = append(o.Reached, *r.Spot)
	case r.What == probe.Reached:
		o.Holdable.add(r)
	case r.What == probe.WentParallel:
		o.Parallel = "?"
		if len(r.Frames) > 0 {
			o.Parallel = r.Frames[0].At
		}
	}
}

// mostSuspects bounds those of one failure. The latest are kept.
const mostSuspects = 1000

// shareActs gives each test the acts in Go code that may bear on it: those that last into its time, whichever test they are for.
func (r *Run) shareActs(outcomes Outcomes) {
	acts := slices.DeleteFunc(slices.Clone(r.Records), func(record *probe.Record) bool { return record.Spot == nil || record.What == probe.Reached })
	if len(acts) == 0 {
		return
	}
	ended, byTest := map[string]time.Time{}, map[string]*Outcome{}
	for _, e := range r.Events {
		ended[e.Test.Name] = e.At
	}
	for i := range outcomes {
		byTest[outcomes[i].Test] = &outcomes[i]
	}
	for _, o := range byTest {
		until := ended[o.Test]
		if o.Failure != nil {
			until = r.FailedAt(o.Test)
		}
		bears := func(act *probe.Record) bool {
			other := byTest[act.During]
			related := act.During == o.Test || strings.HasPrefix(o.Test, act.During+"/") || o.Parallel != "" && other != nil && other.Parallel != ""
			// What surrounds tests can fail by what any of them has left running.
			surrounds := o.Failure != nil && (o.Frame || strings.HasPrefix(act.During, o.Test+"/"))
			lasts := act.End.After(act.Start) && act.End.After(ended[o.Test].Add(-o.Took))
			return (related || surrounds || lasts) && (until.IsZero() || act.Start.Before(until))
		}
		o.addSequel(acts, until)
		for _, act := range slices.Backward(acts) {
			switch {
			case !bears(act):
			case o.Failure == nil:
				o.Acted = o.Acted || act.What == probe.Acted
			case act.What == probe.Acted && len(o.Suspects) < mostSuspects:
				o.Acted = true
				o.Suspects = append(o.Suspects, Suspect{passageOf(act, until), act.Fault, act.Since, act.Path()})
			case act.What == probe.Passed:
				o.addOvertaker(Overtaker{Passage: passageOf(act, until), Limit: act.Limit})
			}
		}
	}
}

// addSequel takes the steps that have followed the last stall before a failure.
func (o *Outcome) addSequel(acts []*probe.Record, failed time.Time) {
	for _, act := range acts {
		switch {
		case o.Failure == nil || act.During != o.Test:
		case act.What == probe.Followed:
			o.Sequel = append(o.Sequel, passageOf(act, failed))
		case act.What == probe.Acted && act.End.After(act.Start) && act.Start.Before(failed):
			o.Sequel = nil
		case act.What == probe.Acted && act.End.After(act.Start):
			return
		}
	}
}

// addOvertaker takes them the latest first, and keeps the first passage of each spot.
func (o *Outcome) addOvertaker(earlier Overtaker) {
	i := slices.IndexFunc(o.Overtakers, func(other Overtaker) bool {
		return other.Test == earlier.Test && other.Spot == earlier.Spot && other.Limit == earlier.Limit
	})
	if i >= 0 {
		earlier.Repeats = o.Overtakers[i].Repeats || o.Overtakers[i].N != earlier.N
		o.Overtakers = slices.Delete(o.Overtakers, i, i+1)
	}
	o.Overtakers = append(o.Overtakers, earlier)
}

func passageOf(r *probe.Record, failed time.Time) Passage {
	p := Passage{Test: r.During, Spot: *r.Spot, N: r.N}
	if len(r.Frames) > 0 {
		p.Line = r.Frames[0].At
	}
	if !failed.IsZero() {
		p.Before = failed.Sub(r.Start)
	}
	return p
}
