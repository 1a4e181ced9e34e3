// Package conflict is the fault of a competing write. It finds a test's writes which can lose to a rival.
//
// Each call path through which a test writes with a resourceVersion gets two questions. Does it cope with a
// conflict? And can it really lose? For the second, the rival's writes are held until the test has read, and
// the test's write until the rival has written. A path that copes, beside a busy rival, gets a third question:
// can it lose every attempt?
package conflict

import (
	"embed"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/flakekit/flakekit/internal/call"
	"github.com/flakekit/flakekit/internal/experiment"
	"github.com/flakekit/flakekit/internal/faults/conflict/inside"
	"github.com/flakekit/flakekit/internal/faults/fault"
	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/result"
	"github.com/flakekit/flakekit/internal/run/gotest"
	"github.com/flakekit/flakekit/internal/trace"
)

// Name is the fault's.
const Name = inside.Name

//go:embed inside/*.go
var part embed.FS

// Fault is a fault.Fault.
type Fault struct{}

// About implements fault.Fault.
func (Fault) About() fault.About {
	return fault.About{
		Name: Name, Does: "a test's write loses to the controller's", Letter: 'c', Heading: "RACE", With: "when the rival wins",
		Needs: []probe.Ability{probe.DisturbRequests}, Share: fault.ByWrite, Inside: part,
	}
}

// Review implements fault.Fault.
func (Fault) Review(s fault.Suite, r *fault.Review) { search{s}.review(r) }

// When implements fault.Fault.
func (Fault) When(s fault.Suite, c fault.Case) string {
	return "the write at " + s.Code.SiteOf(c.Write) + " met a conflict"
}

// Describe implements fault.Fault.
func (Fault) Describe(s fault.Suite, c fault.Case, d *fault.Draft) error {
	d.Site, d.Forced = s.Code.SiteOf(c.Write), c.Forced
	slices.SortFunc(d.Rivals, gotest.CompareLocations)
	test := c.Intervention.Test
	aimedAt := inside.Targets(experiment.OrdersOf(c.Proof[0].Trial.Asked)[test])
	d.Recipe.Natural = !c.Forced && !slices.ContainsFunc(aimedAt, func(t inside.Target) bool { return t.Path == c.Write })
	for _, a := range c.Proof {
		run, err := s.TraceOf(a)
		if err != nil {
			return err
		}
		if attempts := refusedAttempts(run, test, c.Write); len(attempts) > 0 {
			d.Summary = summary(attempts, d.Diagnosis.Cause)
			d.Recipe.Aim(s.Code, run, attempts[0], changesIn(test))
			break
		}
	}
	return nil
}

// changesIn returns the side of a test's own changes, with those of its subtests.
func changesIn(test string) fault.Side {
	return func(w *probe.Record) bool {
		inTest := w.During == test || slices.Contains(strings.Split(w.During, "/"), test)
		return inTest && w.Caller == call.ByTest && (w.Modifies() || w.Lock != "")
	}
}

// refusedAttempts returns the last write of a test's through a path that met a conflict, and its retries.
func refusedAttempts(run *trace.Run, test, path string) (attempts []*probe.Record) {
	for _, r := range run.Requests() {
		switch {
		case r.During != test || r.Reads() || r.Path() != path:
		case len(attempts) > 0 && r.N == attempts[0].N:
			attempts = append(attempts, r)
		case r.Code == http.StatusConflict:
			attempts = []*probe.Record{r}
		}
	}
	return attempts
}

// summary takes the cause, if that is known, so that the two agree.
func summary(attempts []*probe.Record, cause result.Cause) string {
	w, last := attempts[0], attempts[len(attempts)-1]
	verb := map[string]string{call.Update: "updates", call.Patch: "patches", call.Apply: "applies", call.Delete: "deletes"}[w.Verb]
	if w.Subresource != "" {
		verb += " the " + w.Subresource + " of"
	}
	flaw := "with no retry"
	switch {
	case last.Succeeded():
		flaw = "with a retry that goes wrong"
	case last.Code != http.StatusConflict:
		flaw = "in a way that fails once its rival has written"
	case len(attempts) > 1 && last.Lock != attempts[len(attempts)-2].Lock:
		flaw = "with a retry that runs out"
	case len(attempts) > 1 || w.Looped || cause == result.CauseBrokenRetry:
		flaw = "with a retry that can't succeed"
	}
	return fmt.Sprintf("%s %s %s %s", verb, w.Resource, strings.TrimPrefix(w.Namespace+"/"+w.Name, "/"), flaw)
}

// Force returns the act that gives a conflict to the same write as one that a run has made.
func Force(w *probe.Record) probe.Act {
	return inside.Act(inside.Target{Path: w.Path(), N: w.N, Force: true})
}
