package hunt

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/mod/semver"

	"github.com/flakekit/flakekit/internal/fault"
	"github.com/flakekit/flakekit/internal/gotest"
	"github.com/flakekit/flakekit/internal/hunt/evidence"
	"github.com/flakekit/flakekit/internal/trace"
	"github.com/flakekit/flakekit/stress"
)

const (
	// oldestForTestkit is the controller-runtime that importing testkit brings.
	oldestForTestkit = "v0.23.3"
	maxSteps         = 12
	// proofsRead is how many of the traces that have a failure are read to describe it.
	proofsRead = 4
)

// conflictFinding describes a confirmed case of a write that loses.
func (h *hunter) conflictFinding(s *search, c evidence.Case) (stress.Finding, error) {
	best := c.Proof[0]
	f := stress.Finding{
		Fault: Conflict, Package: s.pkg.ImportPath, Test: best.Test, Site: s.siteOf(c.Path), Rivals: []string{}, Forced: c.Forced,
		Location: best.Failure.Location, Message: best.Failure.Message, Failures: c.Tally.With.Failures, Trials: c.Tally.With.Runs, Log: logOf(best),
	}
	// The best proof comes last, so that its description stays.
	for _, a := range slices.Backward(c.Proof[:min(len(c.Proof), proofsRead)]) {
		run, err := h.traceOf(a)
		if err != nil {
			return f, err
		}
		attempts := refusedAttempts(run, c.Question.Test, c.Path)
		if len(attempts) == 0 {
			continue
		}
		w := attempts[0]
		f.Summary, f.Fix, f.Timeline = summary(attempts), conflictFix(s.pkg, w), timeline(run, w, s.source)
		f.Recipe = s.conflictRecipe(c, run, w, h.report.Campaign.Args).encode()
		for _, step := range f.Timeline {
			if step.Rival && w.Fault != fault.Force {
				f.Rivals = add(f.Rivals, step.Site)
			}
		}
	}
	slices.SortFunc(f.Rivals, compareSites)
	return f, nil
}

// refusedAttempts returns the last write of a test's through a path that met a conflict, and its retries.
func refusedAttempts(run *trace.Run, test, path string) (attempts []*fault.Record) {
	for _, r := range run.Requests() {
		switch {
		case r.During != test || r.Reads() || r.Path() != path:
		case len(attempts) > 0 && r.N == attempts[0].N:
			attempts = append(attempts, r)
		case r.Code == http.StatusConflict:
			attempts = []*fault.Record{r}
		}
	}
	return attempts
}

func action(r *fault.Record) string { return strings.TrimSpace(r.Subresource + " " + r.Verb) }

func summary(attempts []*fault.Record) string {
	w := attempts[0]
	verb := map[string]string{fault.Update: "updates", fault.Patch: "patches", fault.Apply: "applies", fault.Delete: "deletes"}[w.Verb]
	if w.Subresource != "" {
		verb += " the " + w.Subresource + " of"
	}
	flaw := "with no retry"
	if attempts[len(attempts)-1].Succeeded() {
		flaw = "with a retry that goes wrong"
	} else if len(attempts) > 1 {
		flaw = "with a retry that can't succeed"
	}
	return fmt.Sprintf("%s %s %s %s", verb, w.Resource, strings.TrimPrefix(w.Namespace+"/"+w.Name, "/"), flaw)
}

func conflictFix(pkg *gotest.Package, w *fault.Record) string {
	if semver.Compare(pkg.VersionOf("sigs.k8s.io/controller-runtime/pkg/client"), oldestForTestkit) < 0 {
		return "retry.RetryOnConflict(retry.DefaultRetry, func() error { get it again; change it; return the write's error })"
	}
	name := map[string]string{fault.Update: "Update", fault.Patch: "Patch"}[w.Verb]
	if w.Subresource == "status" {
		name += "Status"
	}
	if w.Verb != fault.Update && w.Verb != fault.Patch || w.Subresource != "" && w.Subresource != "status" {
		return "testkit.Retry(ctx, func(ctx context.Context) error { get it again; return the write's error })"
	}
	return "testkit." + name + "(ctx, k8sClient, obj, func() error { ...; return nil })"
}

// timeline lists how the test got its version, who replaced it, and the refusal.
func timeline(run *trace.Run, w *fault.Record, src source) []stress.Step {
	h := trace.NewObjects(run.Requests())
	var shown []*fault.Record
	var origin *fault.Record
	versions := map[string]bool{}
	for _, r := range h.History(w) {
		own, fresh := !h.Concurrent(w, r), !versions[r.Version]
		versions[r.Version] = true
		switch {
		case r == w || r.Start.After(w.End) || !r.Succeeded():
		case r.Version == w.Lock:
			if own && r.End.Before(w.Start) {
				origin = r
			}
			// What came before that version has no part in the race.
			shown = slices.DeleteFunc(shown, func(s *fault.Record) bool { return fresh && s.End.Before(r.Start) })
		case r.Modifies() && (fresh || r.Lock != r.Version):
			shown = append(shown, r)
		}
	}
	shown = shown[:min(len(shown), maxSteps)]
	if origin != nil {
		shown = append(shown, origin)
	}
	slices.SortStableFunc(shown, func(a, b *fault.Record) int { return a.End.Compare(b.End) })
	var steps []stress.Step
	for _, r := range append(shown, w) {
		step := stress.Step{
			Millis: millis(r.End.Sub(append(shown, w)[0].End)), Rival: h.Concurrent(w, r),
			Site: src.site(r.Frames), Action: action(r), Result: "version " + r.Version,
		}
		if r.Code == http.StatusConflict {
			step.Result, step.Refused = "409: it sent version "+r.Lock, true
		}
		steps = append(steps, step)
	}
	return steps
}
