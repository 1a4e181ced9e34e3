package hunt

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/flakekit/flakekit/internal/gotest"
	"github.com/flakekit/flakekit/internal/source"
	"github.com/flakekit/flakekit/internal/trace"
	"github.com/flakekit/flakekit/internal/trial"
	"github.com/flakekit/flakekit/stress"
)

// replayTries is how many runs a replay makes at most, and how many it takes to survive a delay.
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
}

// Run replays, and says in words what happened.
func (p Replay) Run(ctx context.Context) (Result, string, error) {
	r, err := recipeOf(p.Report, p.Finding)
	if err != nil {
		return Unknown, "", err
	}
	c := stress.Config{Campaign: p.Report.Campaign, Dir: p.Dir, Log: p.Log, Parallel: 1}
	if c.UseCluster && !p.UseCluster {
		return Unknown, "", errors.New("the hunt was made with --use-cluster: give it again if the replay may use your cluster too")
	}
	c.UseCluster = p.UseCluster
	// The current folder comes first, since the user may be in another checkout.
	listing, err := gotest.List(ctx, buildOptions(c), []string{p.Finding.Package})
	if _, statErr := os.Stat(p.Report.Hunt.Dir); err != nil && c.Dir == "" && statErr == nil {
		p.Dir = p.Report.Hunt.Dir
		return p.Run(ctx)
	} else if err != nil {
		return Unknown, "", err
	}
	launcher, err := newLauncher(ctx, c)
	if err != nil {
		return Unknown, "", err
	}
	defer launcher.Close()
	return p.run(ctx, launcher, listing.Packages[0], r)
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
}

func outcomeOf(outcomes []trace.Outcome, test string) *trace.Outcome {
	if i := slices.IndexFunc(outcomes, func(o trace.Outcome) bool { return o.Test == test }); i >= 0 {
		return &outcomes[i]
	}
	return nil
}
