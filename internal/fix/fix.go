// Package fix turns findings and vet's reports into patches, and proves each by running it.
//
// A patch is built and run from an overlay, so the user's files never hold one that is unproven,
// however the process ends.
package fix

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"

	"github.com/flakekit/flakekit/internal/code/textdiff"
	"github.com/flakekit/flakekit/internal/replay"
	"github.com/flakekit/flakekit/internal/result"
	"github.com/flakekit/flakekit/internal/run/gotest"
)

// Job is how patches are to be proved and written.
type Job struct {
	// Dir, Controllers, UseCluster and FreshServers are as in replay.Replay.
	Dir, Controllers         string
	UseCluster, FreshServers bool
	// Dry proves the patches, and doesn't write them.
	Dry bool
	Log io.Writer
	// Done is called with each result, as soon as that is known.
	Done func(Result)
}

// Result is what became of one finding, or of one of vet's reports.
type Result struct {
	// ID is the finding's, or the name of vet's rule. Site is a file:line.
	ID, Site string
	Fixed    bool
	// Why says what the patch does and how it was proved, or why there is none.
	Why string
}

// task is something to mend.
type task struct {
	// results has one for each of the reports that the patch is for.
	results []Result
	// finding is nil for vet's reports.
	finding *located
	// guesses are to be tried in turn. refusal says why there are none.
	guesses []guess
	refusal error
}

// fixer is a job under way.
type fixer struct {
	Job
	campaign result.Campaign
	module   *gotest.Module
	// named holds the import paths of the packages that the user has had run.
	named []string
	bench *replay.Bench
	files map[string]*file // by their names in the module
}

// run does what it can, and returns all changes as a unified diff. It does so with an error too.
func (x *fixer) run(ctx context.Context, tasks []task) (diff string, err error) {
	x.files = map[string]*file{}
	x.campaign.FreshServers = x.campaign.FreshServers || x.FreshServers
	x.campaign.Controllers = cmp.Or(x.Controllers, x.campaign.Controllers)
	if slices.ContainsFunc(tasks, func(t task) bool { return len(t.guesses) > 0 }) {
		x.bench, err = replay.NewBench(ctx, x.campaign, x.module.Dir)
		if err != nil {
			return "", err
		}
		defer x.bench.Close()
	}
	for _, t := range tasks {
		err = x.mend(ctx, t)
		if err != nil {
			break
		}
	}
	for _, name := range slices.Sorted(maps.Keys(x.files)) {
		shown := x.files[name].saved
		if x.Dry {
			shown = x.files[name].current
		}
		diff += textdiff.Unified(name, x.files[name].original, shown)
	}
	return diff, err
}

// mend tells the job's Done what has become of a task.
func (x *fixer) mend(ctx context.Context, t task) error {
	why, err := x.tryGuesses(ctx, t)
	if err != nil && !errors.Is(err, errUnproven) && !errors.Is(err, t.refusal) {
		return err
	}
	if err != nil {
		why = err.Error()
	}
	for _, r := range t.results {
		r.Fixed, r.Why = err == nil, why
		x.Done(r)
	}
	return nil
}

// tryGuesses keeps the first candidate that holds. If none does, the error is the first one's.
func (x *fixer) tryGuesses(ctx context.Context, t task) (proved string, first error) {
	for _, g := range t.guesses {
		for _, c := range g {
			proved, err := x.try(ctx, t, c)
			if !errors.Is(err, errUnproven) {
				return "the patch " + c.does + ". " + proved, err
			}
			if first == nil {
				first = err
			}
			if errors.Is(err, errNoReference) {
				return "", first
			}
			if errors.Is(err, errOtherMeaning) {
				break
			}
		}
	}
	if first == nil {
		return "", t.refusal
	}
	return "", first
}

// try keeps a candidate if it holds.
func (x *fixer) try(ctx context.Context, t task, c candidate) (proved string, err error) {
	if x.files[c.file] == nil {
		x.files[c.file] = newFile(filepath.Join(x.module.Dir, c.file), c.source.Text)
	}
	patched := x.files[c.file]
	text, err := patched.with(c.edits)
	if err != nil {
		return "", fmt.Errorf("%w, as %w: if it is still there, run the command again", errUnproven, err)
	}
	fmt.Fprintf(x.Log, "proving a patch for %s %s\n", t.results[0].ID, t.results[0].Site)
	proved, err = x.prove(ctx, t, c, text)
	var broken *gotest.BuildError
	switch {
	case ctx.Err() != nil:
		return "", ctx.Err()
	case errors.As(err, &broken):
		return "", fmt.Errorf("%w, as it doesn't build: %s", errUnproven, broken.FirstError())
	case err != nil:
		return "", err
	}
	patched.keep(c.edits, text)
	if x.Dry {
		return proved, nil
	}
	return proved, patched.save()
}
