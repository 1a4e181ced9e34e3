package explain

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/flakekit/flakekit/internal/call"
	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/result"
	"github.com/flakekit/flakekit/internal/trace"
)

// step is a line of a timeline.
type step struct {
	record *probe.Record
	at     time.Time
	// result, if set, replaces the usual words for the record's result. passing says how the passing run
	// differs.
	result, passing string
}

func stepOf(r *probe.Record, passing string) step {
	return step{record: r, at: r.End, passing: passing}
}

func (e *event) step(passing string) step {
	s := step{record: e.Record, at: e.delivered, result: "reaches the cache", passing: passing}
	if e.delivered.Equal(never) {
		s.at, s.result = e.Start, "is held until the end"
	} else if e.held() {
		s.result = fmt.Sprintf("reaches the cache %d ms late", e.delivered.Sub(e.Start).Milliseconds())
	}
	return s
}

// step shows the failing run's attempt or, if there was none, the write that didn't come by then.
func (l lack) step(by time.Time, passing string) step {
	if l.attempt != nil {
		return stepOf(l.attempt, passing)
	}
	return step{record: l.expected, at: by, result: "isn't sent", passing: passing}
}

// timeline puts a finding's steps among what any failure needs: the hold, the write that set
// things off, and the check.
func (c *comparison) timeline(f *finding) (steps []result.Step) {
	var shown []step
	add := func(s step) {
		if s.record != nil && !slices.ContainsFunc(shown, func(other step) bool { return other.record == s.record }) {
			shown = append(shown, s)
		}
	}
	for _, s := range f.shown {
		add(s)
	}
	if !f.complete {
		if len(c.failing.holds) > 0 && !slices.ContainsFunc(shown, func(s step) bool { return c.wasHeld(s.record) }) {
			add(holdStep(c.failing.holds[0]))
		}
		if c.check != nil {
			add(step{record: c.check.record(), at: slices.MinFunc([]time.Time{c.check.end, c.failing.failedAt}, time.Time.Compare)})
		}
		first := c.failing.failedAt
		for _, s := range shown {
			first = slices.MinFunc([]time.Time{first, s.at}, time.Time.Compare)
		}
		if w := c.failing.lastTestWrite(first); w != nil {
			add(stepOf(w, ""))
		}
		shown = append(shown, step{at: c.failing.failedAt})
	}
	slices.SortStableFunc(shown, func(a, b step) int { return a.at.Compare(b.at) })
	if i := slices.IndexFunc(shown, func(s step) bool { return s.record == nil }); i >= 0 && i+1 < len(shown) && shown[i+1].record.What == probe.Waited {
		// Gomega fails the test an instant before its wait ends.
		shown[i], shown[i+1] = shown[i+1], shown[i]
		shown[i].at = shown[i+1].at
	}
	for _, s := range shown {
		described := c.describe(s)
		described.Millis = float64(s.at.Sub(shown[0].at).Microseconds()) / 1000
		steps = append(steps, described)
	}
	return steps
}

func holdStep(span trace.Span) step {
	if span.Release == nil {
		return step{record: span.Record, at: span.Start, result: "is held until the end"}
	}
	verb := "is held"
	if span.Holdable.PausesTest() {
		verb = "pauses"
	}
	return step{record: span.Record, at: span.Release.End, result: fmt.Sprintf("%s for %d ms", verb, span.Release.End.Sub(span.Start).Milliseconds())}
}

// wasHeld reports whether r is the record of a hold, or of a controller's write that was held.
func (c *comparison) wasHeld(r *probe.Record) bool {
	if r.What == probe.Started {
		return slices.ContainsFunc(c.failing.holdsOf(probe.AtStart), func(span trace.Span) bool { return span.Part == r.Part })
	}
	return r.What == probe.Held || slices.ContainsFunc(c.failing.holdsOf(probe.AtWrite), func(span trace.Span) bool {
		return lineOf(span.Record) == lineOf(r) && !span.Start.Before(r.Start) && span.Start.Before(r.End)
	})
}

func (c *comparison) describe(s step) result.Step {
	r := s.record
	if r == nil {
		return result.Step{Site: c.failingLine(), Action: "the test", Result: "fails", Refused: true}
	}
	d := result.Step{Rival: r.Caller != call.ByTest || r.Detached, Site: c.site(r), Action: action(r) + " " + c.object(r), Delayed: c.wasHeld(r), Passing: s.passing}
	switch {
	case r.What == probe.Reconciled:
		d.Site, d.Action, d.Result = "("+controller(r)+")", "reconcile "+strings.TrimPrefix(r.Name, "/"), "begins"
	case r.Part != "":
		d.Site, d.Action, d.Result = "(the manager)", "start of "+Part(r.Part), fmt.Sprintf("ready after %d ms", r.End.Sub(r.Start).Milliseconds())
	case r.Verb == call.Watch:
		d.Site, d.Action = "(the cache)", "event of "+c.object(r)
	case r.What == probe.Held && r.Holdable.PausesTest():
		d.Action = "the test"
	case r.What == probe.Waited:
		d.Action, d.Result = "wait", fmt.Sprintf("ends after %d ms", r.End.Sub(r.Start).Milliseconds())
	case r.What == probe.Cached:
		d.Action += " from the cache"
		d.Cached = true
		d.Result = "version " + r.Version
		if r.Version == "" {
			d.Result = map[string]string{call.Get: "not found", call.List: "ok"}[r.Verb]
		}
	default:
		d.Result, d.Refused = answer(r), trace.Unanswered(r) && !r.Reads()
	}
	d.Result = cmp.Or(s.result, d.Result)
	return d
}

// answer says what came of a request.
func answer(r *probe.Record) string {
	switch {
	case r.Code == http.StatusConflict && r.Lock != "":
		return "409: it sent version " + r.Lock
	case r.Code == 0:
		return "no response"
	case r.Complaint != "":
		return fmt.Sprint(r.Code, ": ", r.Complaint)
	case !r.Succeeded():
		return fmt.Sprint(r.Code, " ", http.StatusText(r.Code))
	case r.Fault == probe.ByLostResponse:
		return "made, but the response is lost"
	case fields(r) != "":
		return "version " + r.Version + ": " + fields(r)
	case r.Version != "":
		return "version " + r.Version
	}
	return "ok"
}

// Part puts the name of a manager's part into words.
func Part(part string) string {
	if resource, found := strings.CutPrefix(part, probe.SyncPart); found {
		return "the informer for " + resource
	}
	switch part {
	case probe.WebhookPart:
		return "the webhook server"
	case probe.CachePart:
		return "the cache"
	}
	return controller(&probe.Record{Part: part})
}
