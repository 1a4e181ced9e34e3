package fix

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/flakekit/flakekit/internal/code/source"
	"github.com/flakekit/flakekit/internal/code/vet"
	"github.com/flakekit/flakekit/internal/replay"
	"github.com/flakekit/flakekit/internal/result"
	"github.com/flakekit/flakekit/internal/run/gotest"
)

// located is a finding, with where it is today.
type located struct {
	replay.Located
	replay replay.Replay
}

// Findings fixes some of a report's, and returns all changes as a unified diff. It does so with an error too.
func (j Job) Findings(ctx context.Context, r *result.Report, findings []result.Finding) (diff string, err error) {
	x := &fixer{Job: j, campaign: r.Campaign}
	for _, test := range r.Tests {
		x.named = append(x.named, test.Package)
	}
	// Each finding's lines are found before any is patched.
	var tasks []task
	var patterns []string
	for _, f := range findings {
		t, err := x.locate(ctx, replay.Replay{Report: r, Finding: f, Dir: j.Dir, UseCluster: j.UseCluster, Output: io.Discard, Log: io.Discard})
		if err != nil {
			return "", err
		}
		tasks = append(tasks, t)
		if t.finding == nil {
			continue
		}
		for _, location := range t.finding.Lines {
			name, _ := gotest.SplitLocation(location)
			patterns = append(patterns, "./"+path.Dir(name))
		}
	}
	if patterns == nil {
		return x.run(ctx, tasks)
	}
	fmt.Fprintln(j.Log, "reading the tests")
	code, err := vet.Load(ctx, gotest.Options{Dir: x.module.Dir, Tags: r.Campaign.Tags}, slices.Compact(slices.Sorted(slices.Values(patterns))))
	if err != nil {
		return "", err
	}
	for i, t := range tasks {
		if t.finding != nil {
			tasks[i].guesses, tasks[i].refusal = planner{code, x.module, findings[i], t.finding.Lines}.guesses()
		}
	}
	x.campaign.UseCluster = j.UseCluster
	return x.run(ctx, tasks)
}

// locate returns a finding's task, with no guesses yet.
func (x *fixer) locate(ctx context.Context, r replay.Replay) (task, error) {
	f := r.Finding
	t := task{results: []Result{{ID: f.ID, Site: f.Site}}}
	t.refusal = whyNoPatch(f)
	if t.refusal != nil {
		return t, nil
	}
	now, err := r.Locate(ctx, slices.Concat(linesOf(f), namingLines(f)))
	switch {
	case errors.Is(err, source.ErrChanged):
		t.refusal = err
	case err != nil:
		return t, err
	case x.module != nil && x.module.Dir != now.Package.Module.Dir:
		t.refusal = errors.New("it is in another module than the findings before it: fix it in a command of its own")
	default:
		x.module, t.finding = now.Package.Module, &located{now, r}
	}
	return t, nil
}

// whyNoPatch returns nil for a finding that fix may have a patch for.
func whyNoPatch(f result.Finding) error {
	cause, _ := causeOf(f)
	d := cmp.Or(f.Diagnosis, &result.Diagnosis{Cause: cause, Blame: result.BlameTest})
	byHand := strings.TrimSuffix(". By hand: "+f.Fix, ". By hand: ")
	switch {
	case d.Patchable():
		return nil
	case d.Blame == result.BlameOperator:
		return fmt.Errorf("the cause %s is the operator's, and a patch of the test would hide it%s", cause, byHand)
	case d.Proof != "" && slices.Contains([]result.Cause{result.CauseEarlyAction, result.CauseEventOrder, result.CauseNotReady}, cause):
		return fmt.Errorf("nothing that the test can read shows what it has to wait for%s", byHand)
	}
	return fmt.Errorf("fix has no patch for the cause %s%s", cause, byHand)
}
