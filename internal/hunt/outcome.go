package hunt

import (
	"net/http"
	"slices"
	"time"

	"github.com/flakekit/flakekit/internal/fault"
	"github.com/flakekit/flakekit/internal/gotest"
)

// trace is what is known of a trial so far.
type trace struct {
	records []*fault.Record
	events  []gotest.Event
	ended   bool
	cut     bool   // it was ended for taking too long
	log     string // below the report folder
	order
}

func (t *trace) failed() bool {
	return slices.ContainsFunc(t.events, func(e gotest.Event) bool { return e.Failed })
}

// passedBetween reports whether a test passed between two failures. A cascade has none.
func (t *trace) passedBetween(a, b gotest.Event) bool {
	return slices.ContainsFunc(t.events, func(e gotest.Event) bool {
		return !e.Begins && !e.Failed && !e.Skipped && e.At.After(a.At) && e.At.Before(b.At)
	})
}

// ran counts the tests that have ended, and weren't skipped.
func (t *trace) ran() (n int) {
	for _, e := range t.events {
		if !e.Begins && !e.Skipped && e.Test.Name != "" {
			n++
		}
	}
	return n
}

type state int

const (
	pending   state = iota
	unreached       // the write never came
	refused         // the fault could not be applied
	noOverlap       // the rival never wrote while the write was held
	coped
	failed
	masked // its test failed as it does with no fault, or never ended
)

// outcome is what came of one target in one trial.
type outcome struct {
	state
	target  fault.Target
	trace   *trace
	write   *fault.Record // the one that met the conflict
	retries int           // later writes of that object, up to one that landed
	landed  bool
	test    string
	failure *gotest.Failure
}

// judge says what the trace shows of a target. natural reports whether a failure
// is one that comes with no fault; own says that it is in the write's own test.
func judge(t *trace, target fault.Target, natural func(f gotest.Failure, own bool) bool) outcome {
	o := outcome{target: target, trace: t}
	held := 0
	for _, r := range t.records {
		switch {
		case o.write != nil:
			if !o.landed && isRetry(r, o.write) {
				o.retries, o.landed = o.retries+1, r.Succeeded()
			}
		case r.Fault != target.Mode || r.Path() != target.Path:
		case r.Refused != "":
			o.state, o.write = refused, r
			return o
		case r.Code == http.StatusConflict:
			o.write = r
		default:
			held++
		}
	}
	switch {
	case o.write != nil:
		o.follow(natural)
	case held > 0 && (t.ended || held >= target.Tries):
		o.state = noOverlap
	case t.ended:
		o.state = unreached
	}
	return o
}

// isRetry asks for the same line, so that a clean-up isn't taken for a retry.
func isRetry(r, of *fault.Record) bool {
	return r.Request == of.Request && r.Server == of.Server && r.Goroutine == of.Goroutine && len(r.Frames) > 0 && r.Frames[0] == of.Frames[0]
}

// specAt returns the Ginkgo spec that was running at that time.
func specAt(events []gotest.Event, at time.Time) (spec gotest.Test) {
	for _, e := range events {
		if e.IsSpec() && e.At.Before(at) {
			if spec = (gotest.Test{}); e.Begins {
				spec = e.Test
			}
		}
	}
	return spec
}

// follow looks at what happened after the conflict. The first failure is the one
// that counts: later ones are its cascade.
func (o *outcome) follow(natural func(f gotest.Failure, own bool) bool) {
	spec := specAt(o.trace.events, o.write.Start)
	o.test = testOf(o.trace, o.write)
	// Parallel Go tests end in any order, and only the write's own is its business.
	ownKnown := spec.Name != "" || slices.ContainsFunc(o.trace.events, func(e gotest.Event) bool { return e.Within(o.test) })
	over := false
	for _, e := range o.trace.events {
		if e.Begins || e.At.Before(o.write.End) {
			continue
		}
		own := e.Test == spec || spec.Name == "" && (e.Within(o.test) || e.Test.Name == "")
		// A Go test with no word of its own only holds the suite that failed.
		blamed := e.Failure != nil && (e.Failure.Message != "" || own) && (own || over || !ownKnown && o.trace.ended || spec.Name == "" && e.IsSpec())
		switch {
		case blamed && over && !own && isConflict(*e.Failure) && !o.conflictsAgain(e):
			// A later test has lost a race of its own.
		case blamed && !natural(*e.Failure, own):
			o.state, o.failure = failed, e.Failure
			return
		case blamed && own && !o.landed:
			o.state = masked
			return
		}
		over = over || own && e.Ends(o.test)
		// An error that is swallowed may only show in a later test, so without a
		// retry that landed, the whole run has to pass.
		if over && o.landed {
			o.state = coped
			return
		}
	}
	if o.trace.cut {
		o.state = masked
	} else if o.trace.ended {
		o.state = coped
	}
}

// conflictsAgain reports whether the test that e ends was refused a write of the same
// object, as when a swallowed error leaves it with an old copy.
func (o *outcome) conflictsAgain(e gotest.Event) bool {
	w := o.write
	return slices.ContainsFunc(o.trace.records, func(r *fault.Record) bool {
		return r.Code == http.StatusConflict && r.Start.After(w.End) && lead{event: e}.within(r) &&
			r.Server == w.Server && r.Resource == w.Resource && r.Namespace == w.Namespace && r.Name == w.Name
	})
}

// testOf names the spec, or else the top-level Go test, that sent a request.
func testOf(t *trace, r *fault.Record) string {
	if spec := specAt(t.events, r.Start); spec.Name != "" {
		return spec.Name
	}
	return r.TestFunc
}

// sameFailure reports whether two trials failed in the same place.
func sameFailure(a, b outcome) bool {
	return a.state == failed && b.state == failed && a.failure.Location == b.failure.Location && a.failure.Test == b.failure.Test
}
