package trace

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/flakekit/flakekit/internal/call"
	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/run/gotest"
)

// Outcome is what became of one test in one run. It holds all that a hunt's strategies go by.
type Outcome struct {
	// Test is empty for what happens outside every test, as in TestMain.
	Test string `json:"test"`
	Spec bool   `json:"spec,omitempty"`
	// Frame is set for code that surrounds the real tests: the outcome with no Test, and the Go test that
	// holds a Ginkgo suite. A frame's own code is start-up and shut-down.
	Frame bool `json:"frame,omitempty"`
	// Parent is set for a Go test that has subtests.
	Parent bool          `json:"parent,omitempty"`
	Took   time.Duration `json:"took,omitempty"`
	// Failure is nil if it passed, or failed only through its subtests or specs.
	Failure *gotest.Failure `json:"failure,omitempty"`
	// Cut says that flakekit ended one of the test's waits early, so the failure might not have come
	// otherwise.
	Cut bool `json:"cut,omitempty"`
	// Unlike says why its failure is not the one that is being chased, if it isn't.
	Unlike string `json:"unlike,omitempty"`
	// Group names the first of the tests that it shares objects with, or is empty.
	Group string `json:"group,omitempty"`
	// Named lists the earlier tests whose objects it asked for by name, and Listed those whose
	// objects were in its lists or in the way of its writes.
	Named  []string `json:"named,omitempty"`
	Listed []string `json:"listed,omitempty"`

	// Requests says that some were sent while it ran.
	Requests bool `json:"requests,omitempty"`
	// Outsider says that it has met the writes of another process, which no fault can delay.
	Outsider bool `json:"outsider,omitempty"`
	// Wait is set if it failed after a wait that ran out or was cut.
	Wait FailedWait `json:"wait,omitzero"`
	// Route is set if it failed.
	Route Route `json:"route,omitzero"`

	Holdable Holdable `json:"holdable,omitempty"`
	// Holds are the holds that lasted into the test's time, the likeliest to have mattered first.
	Holds  []Hold  `json:"holds,omitempty"`
	Writes []Write `json:"writes,omitempty"`
	// Sends are the controllers' writes during the test.
	Sends []Send `json:"sends,omitempty"`
	// Acted says that a fault's own code has done something to a controller.
	Acted bool `json:"acted,omitempty"`
	// Stops counts the waits that were put into it, and that ended with what they were for.
	Stops int `json:"stops,omitempty"`
	// Watched lists the resources whose events have reached a cache, and Timer is the soonest that a controller has asked
	// to be called again, or 0.
	Watched []string      `json:"watched,omitempty"`
	Timer   time.Duration `json:"timer,omitempty"`

	// Parallel is the line at which it has called Parallel, or "".
	Parallel string `json:"parallel,omitempty"`
	// Reached has the steps in Go code that a survey has met.
	Reached []probe.Spot `json:"reached,omitempty"`
	// Suspects and Overtakers are set if it failed, and have the latest first.
	Suspects   []Suspect   `json:"suspects,omitempty"`
	Overtakers []Overtaker `json:"overtakers,omitempty"`
	// Sequel has the steps that a goroutine has made after the last stall before the failure, in order.
	Sequel []Passage `json:"sequel,omitempty"`
}

// FailedWait is a wait that didn't succeed.
type FailedWait struct {
	Path  string        `json:"path"`
	Limit time.Duration `json:"limit"`
	// RanOut says that it has taken its whole timeout.
	RanOut bool `json:"ranOut,omitempty"`
}

// failedWaitOf returns the zero value for a wait that has ended in good time.
func failedWaitOf(r *probe.Record) FailedWait {
	if !r.RanOut && !r.Cut {
		return FailedWait{}
	}
	return FailedWait{r.Path(), r.Limit, r.RanOut}
}

// Route is the way that a test went to its failure.
type Route struct {
	// Paths are those of its requests and waits, and Objects names what the last of them asked for.
	Paths   []string `json:"paths,omitempty"`
	Objects []string `json:"objects,omitempty"`

	last string // the path of the last request
}

func (route *Route) add(r *probe.Record) {
	if r.Caller != call.ByTest || r.Detached || !r.IsRequest() && r.What != probe.Waited && r.What != probe.Cached {
		return
	}
	path := r.Path()
	if !slices.Contains(route.Paths, path) {
		route.Paths = append(route.Paths, path)
	}
	if r.What == probe.Waited {
		return
	}
	if path != route.last {
		route.last, route.Objects = path, nil
	}
	if r.Name != "" && !slices.Contains(route.Objects, r.Name) {
		route.Objects = append(route.Objects, r.Name)
	}
}

// Send is a call path through which a controller has written.
type Send struct {
	probe.Scope
	// Locked says that the write names a resourceVersion, and so can conflict.
	Locked bool `json:"locked,omitempty"`
}

func (o *Outcome) addSend(r *probe.Record) {
	if !r.IsRequest() || r.Holdable != probe.AtWrite || len(r.Frames) == 0 {
		return
	}
	o.Acted = o.Acted || r.Fault == probe.NoError || r.Fault != "" && Unanswered(r) && r.Refused == ""
	if !slices.ContainsFunc(o.Sends, func(s Send) bool { return s.Scope == r.Scope() }) {
		o.Sends = append(o.Sends, Send{r.Scope(), r.Lock != ""})
	}
}

func (o *Outcome) addProgress(r *probe.Record) {
	switch {
	case r.What == probe.Stopped && !r.RanOut:
		o.Stops++
	case r.What == probe.Arrived && !slices.Contains(o.Watched, r.Qualified()):
		o.Watched = append(o.Watched, r.Qualified())
	case r.What == probe.Reconciled && r.Requeue > 0:
		o.Timer = min(cmp.Or(o.Timer, r.Requeue), r.Requeue)
	}
}

// Holdable lists the points at which there was something to hold while a test ran, or in the start-up just before it.
type Holdable []probe.Point

// At reports whether a schedule with that point had anything to hold.
func (h Holdable) At(point probe.Point) bool { return slices.ContainsFunc(h, point.Covers) }

func (h *Holdable) add(r *probe.Record) {
	if r.Holdable != "" && !slices.Contains(*h, r.Holdable) {
		*h = append(*h, r.Holdable)
	}
}

// Disturbed reports whether any fault touched the test.
func (o *Outcome) Disturbed() bool {
	return len(o.Holds) > 0 || o.Acted || slices.ContainsFunc(o.Writes, func(w Write) bool { return w.Fault != "" })
}

// FailedLike reports whether the test failed, and in the same place as f.
func (o *Outcome) FailedLike(f gotest.Failure) bool {
	return o.Failure != nil && o.Failure.Location == f.Location && o.Unlike == ""
}

// Outcomes are those of one run.
type Outcomes []Outcome

// Of returns a test's outcome, or nil if it has none.
func (all Outcomes) Of(test string) *Outcome {
	if i := slices.IndexFunc(all, func(o Outcome) bool { return o.Test == test }); i >= 0 {
		return &all[i]
	}
	return nil
}

// Outcomes returns an outcome for each test that ran to a result, in the order of their ends. Specs that have
// the same name share an outcome.
func (r *Run) Outcomes() Outcomes {
	outcomes := r.results()
	byTest := map[string]*Outcome{}
	for i := range outcomes {
		byTest[outcomes[i].Test] = &outcomes[i]
	}
	failedAt := map[string]time.Time{}
	provenance := newProvenance(r.Records)
	for _, record := range r.Records {
		o := byTest[record.During]
		if o != nil {
			o.addSpot(record)
		}
		if _, over := failedAt[record.During]; over || o == nil {
			continue
		}
		if record.What == probe.Failed && o.Failure != nil {
			failedAt[o.Test] = record.Start
		}
		o.Holdable.add(record)
		o.addSend(record)
		o.addProgress(record)
		o.Requests = o.Requests || record.IsRequest()
		o.Acted = o.Acted || record.What == probe.Acted
		o.Outsider = o.Outsider || provenance.showsOutsider(record)
		if o.Failure != nil {
			o.Route.add(record)
		}
		o.Cut = o.Cut || record.Cut && !record.Foreseen && o.Failure != nil
	}
	// Gomega fails a test before its wait has ended, and written its record.
	for _, record := range r.Records {
		if record.What == probe.Waited && record.Start.Before(failedAt[record.During]) {
			byTest[record.During].Route.add(record)
			byTest[record.During].Wait = failedWaitOf(record)
		}
		if record.Cut && !record.Foreseen && record.Start.Before(failedAt[record.During]) {
			byTest[record.During].Cut = true
		}
	}
	r.shareHoldable(byTest)
	objects := NewObjects(r.Requests())
	holds, writes, groups := r.holdsByTest(), objects.writesByTest(failedAt), objects.groups(byTest)
	for test, o := range byTest {
		o.Holds, o.Writes, o.Group = holds[test], writes[test], groups[test]
	}
	r.shareStarts(byTest)
	r.shareActs(outcomes)
	return outcomes
}

// shareStarts credits the next test, too, with the parts of a manager that start outside the tests or in a
// parent test.
func (r *Run) shareStarts(byTest map[string]*Outcome) {
	isLeaf := func(test string) bool { return byTest[test] != nil && !byTest[test].Frame && !byTest[test].Parent }
	stalls := map[int]time.Duration{}
	for _, record := range r.Records {
		if record.What == probe.Released {
			stalls[record.Hold] = record.Stall
		}
	}
	for _, record := range r.Records {
		if !record.Holdable.IsStart() || isLeaf(record.During) {
			continue
		}
		next := slices.IndexFunc(r.Events, func(e gotest.Event) bool { return !e.Begins && isLeaf(e.Test.Name) && e.At.After(record.Start) })
		if next < 0 {
			continue
		}
		o := byTest[r.Events[next].Test.Name]
		o.Holdable.add(record)
		if record.What != probe.Held {
			continue
		}
		i := slices.IndexFunc(o.Holds, func(h Hold) bool { return h.Scope == record.Scope() })
		if i < 0 {
			i = len(o.Holds)
			o.Holds = append(o.Holds, Hold{Scope: record.Scope(), At: record.Holdable, Stall: stalls[record.Hold]})
		}
		o.Holds[i].From = o.Test
	}
}

// shareHoldable credits each of several overlapping Go tests with what the controllers did while it ran.
func (r *Run) shareHoldable(byTest map[string]*Outcome) {
	began, ended := map[string]time.Time{}, map[string]time.Time{}
	for _, e := range r.Events {
		ended[e.Test.Name] = e.At
	}
	active := map[string]*Outcome{}
	for _, record := range r.Records {
		if o := byTest[record.During]; o != nil && !o.Frame && began[o.Test].IsZero() {
			began[o.Test] = record.End
			active[o.Test] = o
		}
		if record.During != "" || record.Spot != nil || record.Holdable == "" || record.Holdable.IsStart() {
			continue
		}
		for test, o := range active {
			if ended[test].Before(record.Start) {
				delete(active, test)
			} else {
				o.Holdable.add(record)
			}
		}
	}
}

// results returns the outcomes as far as the test events alone show them, without the trace's records.
func (r *Run) results() []Outcome {
	var outcomes []Outcome
	index, parents := map[string]int{}, map[string]bool{}
	var last time.Time
	var outside *gotest.Failure // the first failure in no test that no outcome has yet
	inSuite, suiteFailed := false, false
	for _, e := range r.Events {
		if last.IsZero() {
			last = e.At
		}
		inSuite = inSuite || e.IsSpec()
		if e.Begins || e.Skipped {
			continue
		}
		if e.Test.Name == "" {
			if outside == nil {
				outside = e.Failure
			}
			continue
		}
		o := Outcome{Test: e.Test.Name, Spec: e.IsSpec(), Parent: parents[e.Test.Name], Failure: e.Failure, Took: e.At.Sub(last)}
		last = e.At
		switch {
		case o.Spec:
			suiteFailed = suiteFailed || e.Failed
		case inSuite || outside != nil:
			// The Go test that holds a suite fails, without a word, when a part of the suite does.
			o.Frame = true
			if outside != nil || suiteFailed && o.Failure != nil && o.Failure.Message == "" {
				o.Failure = outside
			}
			outside = nil
			inSuite, suiteFailed = false, false
		}
		if i := strings.LastIndexByte(o.Test, '/'); i >= 0 && !o.Spec {
			parents[o.Test[:i]] = true
		}
		i, namesake := index[o.Test]
		if !namesake {
			index[o.Test] = len(outcomes)
			outcomes = append(outcomes, o)
		} else if outcomes[i].Failure == nil {
			outcomes[i].Failure = o.Failure
		}
	}
	if r.Ended || outside != nil {
		outcomes = append(outcomes, Outcome{Frame: true, Failure: outside})
	}
	return outcomes
}
