package hunt

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/flakekit/flakekit/internal/fault"
	"github.com/flakekit/flakekit/internal/gotest"
	"github.com/flakekit/flakekit/internal/source"
	"github.com/flakekit/flakekit/internal/trace"
	"github.com/flakekit/flakekit/internal/trial"
	"github.com/flakekit/flakekit/stress"
)

// replayTries is how many runs a replay makes at most, and how many must pass under a delay for the result
// Survived.
const replayTries = 3

// Result is what a replay came to.
type Result int

// The results.
const (
	Reproduced Result = iota
	Survived          // the fault happened, and the test passed
	Unknown
)

// Replay is one finding of a report, to be made to happen again.
type Replay struct {
	Report  *stress.Report
	Finding stress.Finding
	Dir     string    // overrides the folder that the hunt was made in
	Output  io.Writer // gets the suite's output
	Log     io.Writer
	// UseCluster is never taken from the report, which may be somebody else's.
	UseCluster bool
	// Edits are as in gotest.Module. Controlled asks that the test first pass with no fault.
	Edits      map[string]string
	Controlled bool
}

// list returns the finding's package. It looks in the current folder before the hunt's, since the user may be
// in another checkout.
func (p Replay) list(ctx context.Context) (*gotest.Package, stress.Config, error) {
	c := stress.Config{Campaign: p.Report.Campaign, Dir: p.Dir, Log: p.Log, Parallel: 1}
	c.UseCluster = p.UseCluster
	listing, err := gotest.List(ctx, buildOptions(c), []string{p.Finding.Package})
	if _, statErr := os.Stat(p.Report.Hunt.Dir); err != nil && c.Dir == "" && statErr == nil {
		p.Dir = p.Report.Hunt.Dir
		return p.list(ctx)
	} else if err != nil {
		return nil, c, err
	}
	listing.Packages[0].Module.Edits = p.Edits
	return listing.Packages[0], c, nil
}

// Locate returns the finding's module, and where the given lines are now. The error is ErrChanged if the code
// around the first line has changed. Any other line in changed code is left out.
func (p Replay) Locate(ctx context.Context, lines []string) (*gotest.Module, map[string]string, error) {
	r, err := recipeOf(p.Report, p.Finding)
	if err != nil {
		return nil, nil, err
	}
	pkg, _, err := p.list(ctx)
	if err != nil {
		return nil, nil, err
	}
	sums, code, now := checksums{}, source.New(pkg.Module), map[string]string{}
	maps.Copy(sums, r.Files)
	maps.Copy(sums, r.Asserts)
	for i, line := range lines {
		if at, err := sums.intact(code, line); err == nil {
			now[line] = at
		} else if i == 0 {
			return nil, nil, err
		}
	}
	return pkg.Module, now, nil
}

// Run replays, and says in words what happened.
func (p Replay) Run(ctx context.Context) (Result, string, error) {
	r, err := recipeOf(p.Report, p.Finding)
	if err != nil {
		return Unknown, "", err
	}
	if p.Report.Campaign.UseCluster && !p.UseCluster {
		return Unknown, "", errors.New("the hunt was made with --use-cluster: give it again if the replay may use your cluster too")
	}
	pkg, c, err := p.list(ctx)
	if err != nil {
		return Unknown, "", err
	}
	launcher, err := newLauncher(ctx, c)
	if err != nil {
		return Unknown, "", err
	}
	defer launcher.Close()
	return p.run(ctx, launcher, pkg, r)
}

func (p Replay) run(ctx context.Context, launcher *trial.Launcher, pkg *gotest.Package, r recipe) (Result, string, error) {
	suite, err := launcher.Build(ctx, pkg, true)
	if err != nil {
		return Unknown, "", err
	}
	for _, note := range suite.Notes {
		fmt.Fprintln(p.Log, note)
	}
	player := &player{Replay: p, code: source.New(pkg.Module), recipe: r, launcher: launcher, suite: suite}
	if p.Controlled {
		if doubt, err := player.control(ctx); doubt != "" || err != nil {
			return Unknown, doubt, err
		}
	}
	switch erring, _ := errorOf(r.Orders); {
	case erring != "":
		return player.replayError(ctx)
	case r.Path != "":
		return player.replayConflict(ctx)
	case r.Polluter != "":
		return player.replayOrder(ctx)
	case r.Unaided:
		return player.replayUnaided(ctx)
	}
	return player.replayDelay(ctx)
}

// player makes a replay's runs, one at a time.
type player struct {
	Replay
	code     *source.Code
	recipe   recipe
	launcher *trial.Launcher
	suite    *trial.Suite
	// plain is a run with no fault, once one has been made.
	plain *trace.Run
}

// control says why the finding's test doesn't pass with no fault, or returns "". It tries again
// if another test fails first, as the suite may well have more flakes.
func (p *player) control(ctx context.Context) (doubt string, err error) {
	for range replayTries {
		p.plain, err = p.play(ctx, map[string]fault.Order{p.recipe.Test: {Patient: true}, p.Finding.Test: {Patient: true}}, nil)
		if err != nil {
			return "", err
		}
		outcomes := p.plain.Outcomes()
		own := outcomeOf(outcomes, p.Finding.Test)
		first := slices.IndexFunc(outcomes, func(o trace.Outcome) bool { return o.Failure != nil })
		switch {
		case own != nil && own.Failure == nil:
			return "", nil
		case first < 0:
			return fmt.Sprintf("%q doesn't run", p.Finding.Test), nil
		}
		failed := outcomes[first]
		doubt = fmt.Sprintf("%q fails at %s with no fault", failed.Test, failed.Failure.Location)
		if _, lost := failed.Lost(); failed.Test == p.Finding.Test && !lost {
			break
		}
	}
	return doubt, nil
}

// plainRun returns a run with no fault, in which to find a write again.
func (p *player) plainRun(ctx context.Context, test string) (*trace.Run, error) {
	if p.plain != nil {
		return p.plain, nil
	}
	fmt.Fprintln(p.Log, "running it once with no fault, to find the write again")
	return p.play(ctx, map[string]fault.Order{test: {}}, nil)
}

func outcomeOf(outcomes []trace.Outcome, test string) *trace.Outcome {
	if i := slices.IndexFunc(outcomes, func(o trace.Outcome) bool { return o.Test == test }); i >= 0 {
		return &outcomes[i]
	}
	return nil
}
