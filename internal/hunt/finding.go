package hunt

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/mod/semver"

	"github.com/flakekit/flakekit/internal/fault"
	"github.com/flakekit/flakekit/internal/gotest"
	"github.com/flakekit/flakekit/stress"
)

const (
	// oldestForTestkit is the controller-runtime that importing testkit brings.
	oldestForTestkit = "v0.23.3"
	maxSteps         = 12
)

// newFinding describes a path's proof.
func newFinding(pkg *gotest.Package, p *path, r ruling) stress.Finding {
	src, o := source{pkg.Module}, r.proof[0]
	f := stress.Finding{
		Fault: Conflict, Package: pkg.ImportPath, Test: cmp.Or(o.failure.Test.Name, o.test), Site: src.site(p.frames), Rivals: []string{},
		Forced: o.target.Mode == fault.Force, Summary: summary(o), Location: o.failure.Location, Message: o.failure.Message,
		Failures: len(r.proof), Trials: r.trials, Fix: conflictFix(pkg, o.write), Log: o.trace.log,
	}
	for _, o := range slices.Backward(r.proof) {
		f.Timeline = timeline(o, src)
		for _, step := range f.Timeline {
			if step.Rival && !f.Forced {
				f.Rivals = add(f.Rivals, step.Site)
			}
		}
	}
	if len(f.Rivals) == 0 {
		f.Rivals = append(f.Rivals, p.rivals...)
	}
	f.Recipe, _ = json.Marshal(newRecipe(src, o))
	return f
}

func action(r *fault.Record) string { return strings.TrimSpace(r.Subresource + " " + r.Verb) }

func summary(o outcome) string {
	w := o.write
	verb := map[string]string{fault.Update: "updates", fault.Patch: "patches", fault.Apply: "applies", fault.Delete: "deletes"}[w.Verb]
	if w.Subresource != "" {
		verb += " the " + w.Subresource + " of"
	}
	flaw := "with no retry"
	if o.landed {
		flaw = "with a retry that goes wrong"
	} else if o.retries > 0 {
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
func timeline(o outcome, src source) []stress.Step {
	h, w := newHistory(o.trace.records), o.write
	var shown []*fault.Record
	var origin *fault.Record
	versions := map[string]bool{}
	for _, r := range h.byObject[h.objectOf[w]] {
		own, fresh := !h.concurrent(w, r), !versions[r.Version]
		switch versions[r.Version] = true; {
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
			Millis: millis(r.End.Sub(append(shown, w)[0].End)), Rival: h.concurrent(w, r),
			Site: src.site(r.Frames), Action: action(r), Result: "version " + r.Version,
		}
		if r.Code == http.StatusConflict {
			step.Result, step.Refused = "409: it sent version "+r.Lock, true
		}
		steps = append(steps, step)
	}
	return steps
}
