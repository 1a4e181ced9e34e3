// Package fix turns findings into patches, and proves each before it is written.
//
// A patch is built and run from an overlay, so the user's files never hold one that is unproven,
// however the process ends.
package fix

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/flakekit/flakekit/internal/gotest"
	"github.com/flakekit/flakekit/internal/hunt"
	"github.com/flakekit/flakekit/internal/rewrite"
	"github.com/flakekit/flakekit/internal/textdiff"
	"github.com/flakekit/flakekit/internal/vet"
	"github.com/flakekit/flakekit/stress"
)

// Job is findings of one report, to be fixed.
type Job struct {
	Report   *stress.Report
	Findings []stress.Finding
	// Dir and UseCluster are as in hunt.Replay.
	Dir        string
	UseCluster bool
	// Dry plans the patches, and neither proves nor writes them.
	Dry bool
	Log io.Writer
	// Done is called with each finding's result, as soon as that is known.
	Done func(Result)
}

// Result is what became of one finding.
type Result struct {
	stress.Finding
	Fixed bool
	// Why says what the patch does and how it was proved, or why there is none.
	Why string
}

// fixer is a job under way.
type fixer struct {
	Job
	module *gotest.Module
	code   *vet.Code
	files  map[string]*file // by their names in the module
	// lines holds, for each finding, where its lines were when the job began. refused says why one can't be fixed.
	lines   map[string]map[string]string
	refused map[string]error
}

// Run fixes what it can, and returns all changes as a unified diff. It does so with an error too.
func (j Job) Run(ctx context.Context) (diff string, err error) {
	x := &fixer{Job: j, files: map[string]*file{}, lines: map[string]map[string]string{}, refused: map[string]error{}}
	err = x.prepare(ctx)
	for _, f := range j.Findings {
		if err != nil {
			break
		}
		var result Result
		result, err = x.fix(ctx, f)
		if err == nil {
			j.Done(result)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(x.files)) {
		shown := x.files[name].saved
		if j.Dry {
			shown = x.files[name].current
		}
		diff += textdiff.Unified(name, x.files[name].original, shown)
	}
	return diff, err
}

func (x *fixer) replayOf(f stress.Finding) hunt.Replay {
	return hunt.Replay{Report: x.Report, Finding: f, Dir: x.Dir, UseCluster: x.UseCluster, Output: io.Discard, Log: io.Discard}
}

// prepare finds each finding's lines before any is patched, and loads their packages.
func (x *fixer) prepare(ctx context.Context) error {
	var patterns []string
	for _, f := range x.Findings {
		cause, _ := causeOf(f)
		if !cause.Patchable() {
			x.refused[f.ID] = fmt.Errorf("fix has no patch for the cause %s%s", cause, strings.TrimSuffix(". By hand: "+f.Fix, ". By hand: "))
			continue
		}
		module, lines, err := x.replayOf(f).Locate(ctx, linesOf(f))
		if errors.Is(err, hunt.ErrChanged) {
			x.refused[f.ID] = err
			continue
		} else if err != nil {
			return err
		}
		if x.module != nil && x.module.Dir != module.Dir {
			x.refused[f.ID] = errors.New("it is in another module than the findings before it: fix it in a command of its own")
			continue
		}
		x.module, x.lines[f.ID] = module, lines
		for _, location := range lines {
			name, _ := gotest.SplitLocation(location)
			patterns = append(patterns, "./"+path.Dir(name))
		}
	}
	if patterns == nil {
		return nil
	}
	fmt.Fprintln(x.Log, "reading the tests")
	var err error
	x.code, err = vet.Load(ctx, gotest.Options{Dir: x.module.Dir, Tags: x.Report.Campaign.Tags}, patterns)
	return err
}

// errUnproven marks a patch that didn't hold, as opposed to a failure to try it.
var errUnproven = errors.New("its patch was taken back")

func (x *fixer) fix(ctx context.Context, f stress.Finding) (Result, error) {
	var candidates []candidate
	reason := x.refused[f.ID]
	if reason == nil {
		candidates, reason = planner{x.code, x.module, f, func(location string) string { return x.lines[f.ID][location] }}.candidates()
	}
	for i, c := range candidates {
		proof, err := x.try(ctx, f, c)
		switch {
		case err == nil:
			return Result{f, true, "the patch " + c.does + proof}, nil
		case !errors.Is(err, errUnproven):
			return Result{}, err
		case i == 0:
			reason = err
		}
	}
	return Result{f, false, reason.Error()}, nil
}

// try keeps a candidate if it holds.
func (x *fixer) try(ctx context.Context, f stress.Finding, c candidate) (proof string, err error) {
	if x.files[c.file] == nil {
		x.files[c.file] = newFile(filepath.Join(x.module.Dir, c.file), c.text)
	}
	patched := x.files[c.file]
	text, err := patched.with(c.edits)
	if errors.Is(err, rewrite.ErrOverlap) {
		return "", fmt.Errorf("%w, as %w: replay it, and if it is still there, hunt again", errUnproven, err)
	} else if err != nil {
		return "", fmt.Errorf("%w: %w", errUnproven, err)
	}
	if !x.Dry {
		fmt.Fprintf(x.Log, "proving a patch for %s\n", f.ID)
		replay := x.replayOf(f)
		replay.Dir, replay.Edits = x.module.Dir, map[string]string{c.file: text}
		proof, err = prove(ctx, replay)
		if err != nil {
			return "", err
		}
		proof = ". " + proof
	}
	patched.keep(c.edits, text)
	if x.Dry {
		return proof, nil
	}
	return proof, patched.save()
}

// prove builds a patch, runs its test with no fault, and replays the finding.
func prove(ctx context.Context, replay hunt.Replay) (string, error) {
	replay.Controlled = true
	result, why, err := replay.Run(ctx)
	var broken *gotest.BuildError
	switch {
	case ctx.Err() != nil:
		return "", ctx.Err()
	case errors.As(err, &broken):
		return "", fmt.Errorf("%w, as it doesn't build: %s", errUnproven, broken.FirstError())
	case err != nil:
		return "", err
	case result != hunt.Survived:
		return "", fmt.Errorf("%w: with it, %s", errUnproven, why)
	}
	return "It builds, the test passes with no fault, and in the replay " + why, nil
}
