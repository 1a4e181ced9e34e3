package hunt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/flakekit/flakekit/internal/fault"
	"github.com/flakekit/flakekit/internal/gotest"
	"github.com/flakekit/flakekit/internal/hunt/conflict"
	"github.com/flakekit/flakekit/internal/hunt/evidence"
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
	player := &player{Replay: p, source: source{pkg.Module}, recipe: r, launcher: launcher, suite: suite}
	if r.Path != "" {
		return player.replayConflict(ctx)
	}
	return player.replayDelay(ctx)
}

// player makes a replay's runs, one at a time.
type player struct {
	Replay
	source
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

// replayDelay needs several passes, with the delay in each, to say that a test survives.
func (p *player) replayDelay(ctx context.Context) (Result, string, error) {
	r := p.recipe
	orders := r.moved(p.source)
	order := orders[r.Test]
	location, _ := r.Asserts.follow(p.source, r.Location)
	rewritten := location == "" && r.Location != ""
	doubt := ""
	for try := range replayTries {
		if try > 0 {
			fmt.Fprintln(p.Log, "\nit didn't fail in that run; trying again")
		}
		run, err := p.play(ctx, orders, p.Output)
		if err != nil {
			return Unknown, "", err
		}
		outcomes := run.Outcomes()
		o := outcomeOf(outcomes, r.Test)
		held := heldAll(run, order)
		first := slices.IndexFunc(outcomes, func(o trace.Outcome) bool { return o.Failure != nil })
		switch {
		case o == nil && first < 0:
			return Unknown, fmt.Sprintf("%q didn't run; if it has been renamed, hunt again", r.Test), nil
		case o == nil:
			doubt = fmt.Sprintf("%q didn't run: another test failed first, or it has been renamed", r.Test)
		case o.Failure != nil && (o.Failure.Location == location || rewritten && held && outcomes[first].Test == r.Test):
			return Reproduced, fmt.Sprintf("%q failed at %s under %s of up to %v", r.Test, cmp.Or(o.Failure.Location, "no known line"), order.Hold, order.Stall), nil
		case o.Failure != nil:
			doubt = fmt.Sprintf("%q failed, but not in the way of the finding", r.Test)
		case !held:
			doubt = fmt.Sprintf("%q passed, but the delay didn't reach all that it should; hunt again", r.Test)
		}
	}
	if doubt != "" {
		return Unknown, doubt, nil
	}
	return Survived, fmt.Sprintf("%q passed %d times of %[2]d under %s of up to %v", r.Test, replayTries, order.Hold, order.Stall), nil
}

// heldAll reports whether each thing that an order names was held in a run.
func heldAll(run *trace.Run, order fault.Order) bool {
	holds := slices.DeleteFunc(slices.Clone(run.Records), func(r *fault.Record) bool { return r.What != fault.Held })
	return len(holds) > 0 && !slices.ContainsFunc(order.Only, func(scope fault.Scope) bool {
		return !slices.ContainsFunc(holds, func(r *fault.Record) bool { return scope.Covers(r.Scope()) })
	})
}

// replayConflict goes on until a real rival has won. If none can be made to, a forced
// conflict can still show that the write copes.
func (p *player) replayConflict(ctx context.Context) (Result, string, error) {
	r := p.recipe
	test, path := r.Test, r.Path
	ways := slices.Repeat([]map[string]fault.Order{r.Orders}, replayTries)
	if len(r.Orders) == 0 || r.Files.edited(p.source) {
		fmt.Fprintln(p.Log, "running it once with no fault, to find the write again")
		run, err := p.play(ctx, map[string]fault.Order{r.Test: {}}, nil)
		if err != nil {
			return Unknown, "", err
		}
		w, why := p.relocate(run)
		if w == nil {
			return Unknown, why, nil
		}
		var history evidence.History
		history.Add(&evidence.Trial{First: true, Outcomes: run.Outcomes()})
		test, path = w.During, w.Path()
		ways = conflict.Aim(&history, test, fault.Target{Path: path, N: w.N})
	}
	site, doubt := p.siteOf(path), "no conflict could be made: the write wasn't reached"
	for try, orders := range ways {
		if try > 0 {
			fmt.Fprintln(p.Log, "\nthat run didn't tell; trying again")
		}
		run, err := p.play(ctx, orders, p.Output)
		if err != nil {
			return Unknown, "", err
		}
		outcomes, attempts := run.Outcomes(), refusedAttempts(run, test, path)
		o := outcomeOf(outcomes, test)
		if o == nil || len(attempts) == 0 {
			continue
		}
		landed := attempts[len(attempts)-1].Succeeded()
		if o.Failure == nil && !landed {
			o = outcomeOf(outcomes, p.Finding.Test) // An error that is swallowed may show in another test.
		}
		switch {
		case o == nil:
			doubt = fmt.Sprintf("%q didn't run; if it has been renamed, hunt again", p.Finding.Test)
		case o.Failure == nil && landed:
			return Survived, site + " got a real conflict, and retries after a conflict", nil
		case o.Failure == nil:
			return Survived, site + " got a real conflict, and the tests pass all the same", nil
		case landed && o.Failure.Location != p.Finding.Location && !r.Files.edited(p.source):
			doubt = fmt.Sprintf("%q failed, but not in the way of the finding", o.Test)
		case attempts[0].Fault != fault.Force || p.Finding.Forced || r.Natural:
			return Reproduced, fmt.Sprintf("%s %s, and %q failed at %s", site, summary(attempts), o.Test, o.Failure.Location), nil
		default:
			doubt = site + " still fails under a forced conflict, but its rival could not be made to win this time"
		}
	}
	return Unknown, doubt, nil
}

// relocate returns the recipe's write in a run of the code as it is now, or why there is none.
func (p *player) relocate(run *trace.Run) (w *fault.Record, why string) {
	r := p.recipe
	writes := r.find(p.source, run)
	switch {
	case writes == nil:
		return nil, fmt.Sprintf("the write that %q made at %s can't be found again for certain; hunt again", r.Test, r.Site)
	case writes[0].Lock == "":
		return nil, p.site(writes[0].Frames) + " now writes with no resourceVersion, so no conflict can be made there"
	case r.Repeat >= len(writes):
		return nil, p.site(writes[0].Frames) + " is no longer reached as often as it was; hunt again"
	}
	fmt.Fprintf(p.Log, "the write is now at %s\n", p.site(writes[0].Frames))
	return writes[r.Repeat], ""
}
