package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"

	"github.com/flakekit/flakekit/internal/code/source"
	"github.com/flakekit/flakekit/internal/experiment"
	"github.com/flakekit/flakekit/internal/faults"
	"github.com/flakekit/flakekit/internal/faults/fault"
	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/result"
	"github.com/flakekit/flakekit/internal/run/gotest"
	"github.com/flakekit/flakekit/internal/run/launch"
	"github.com/flakekit/flakekit/internal/run/repeat"
	"github.com/flakekit/flakekit/internal/trace"
	"github.com/flakekit/flakekit/internal/trial"
)

// mostRuns bounds a replay. A failure may be too rare to be ruled out within it.
const mostRuns = 30

// player makes a replay's runs, one at a time.
type player struct {
	Replay
	launcher *launch.Launcher
	// plain is a run with no fault, if one has been made already. leaves is as in probe.Plan.
	plain  *trace.Run
	leaves bool

	recipe fault.Recipe
	suite  *launch.Suite
	played []*trace.Run
}

// replay is an experiment whose other side is known: the finding has counted its failure in the code as it was.
func (p *player) replay(ctx context.Context, pkg *gotest.Package) (fault.Reading, error) {
	script, err := p.prepare(ctx, pkg)
	if err != nil || script.Settled != nil {
		return *cmp.Or(script.Settled, &fault.Reading{}), err
	}
	needed := cmp.Or(p.recipe.Count, experiment.Count{Failures: p.Finding.Failures, Runs: p.Finding.Trials}).PassesToRuleOut()
	runs, again := min(needed, mostRuns), ""
	var doubt fault.Reading
	for try := range runs {
		fmt.Fprint(p.Log, again)
		run, err := p.play(ctx, script.Orders[min(try, len(script.Orders)-1)], p.Output)
		if err != nil {
			return fault.Reading{}, err
		}
		switch reading := script.Read(run); reading.Result {
		case fault.Passed:
			again = "\nit didn't fail in that run; trying again\n"
		case fault.Doubtful:
			again = "\nthat run didn't tell; trying again\n"
			if doubt.Why == "" || doubt.Past {
				doubt = reading
			}
		default:
			return reading, nil
		}
	}
	switch {
	case doubt.Why != "":
		doubt.Result, doubt.Past = fault.Unknown, doubt.Past && runs == needed
		return doubt, nil
	case runs < needed:
		return fault.Unknown.Reads("%s, but so rare a failure takes %d runs to rule out: use flakekit run", script.Passed(runs), needed), nil
	}
	return fault.Survived.Reads("%s", script.Passed(runs)), nil
}

// prepare builds the suite, and asks the finding's fault for its script.
func (p *player) prepare(ctx context.Context, pkg *gotest.Package) (script fault.Script, err error) {
	p.recipe, err = recipeOf(p.Report, p.Finding)
	if err == nil {
		p.suite, err = p.launcher.Build(ctx, pkg, true)
	}
	if err != nil {
		return script, err
	}
	for _, note := range p.suite.Notes {
		fmt.Fprintln(p.Log, note)
	}
	plain := func(test string) (*trace.Run, error) {
		if p.plain != nil {
			return p.plain, nil
		}
		fmt.Fprintln(p.Log, "running it once with no fault, to find the write again")
		return p.play(ctx, map[string]probe.Order{test: {}}, nil)
	}
	script, err = faults.Named(p.Finding.Fault).Replay(fault.Player{Code: source.New(pkg.Module), Finding: p.Finding, Recipe: p.recipe, Log: p.Log, Plain: plain})
	if errors.Is(err, fault.ErrNoRecipe) {
		err = damaged(p.Finding)
	}
	return script, err
}

// namesake matches the name that a report gives a spec whose text another has too.
var namesake = regexp.MustCompile(`^(.*) \(.*\.go:\d+\)$`)

// play makes one run, as far as the tests that have orders.
func (p *player) play(ctx context.Context, orders map[string]probe.Order, echo io.Writer) (*trace.Run, error) {
	ends := map[string]int{}
	for _, test := range p.Report.Tests {
		if match := namesake.FindStringSubmatch(test.Name); match != nil && test.Package == p.Finding.Package {
			ends[match[1]]++
		}
	}
	campaign := p.Report.Campaign
	plan := probe.Plan{Orders: orders, Sequence: p.recipe.Sequence, Leaves: p.leaves}
	run, err := playOnce(ctx, p.launcher, campaign, launch.Run{Suite: p.suite, Args: slices.Concat(p.recipe.Flags, campaign.Args), Plan: plan, Echo: echo, Fresh: p.recipe.Fresh}, ends)
	if err != nil {
		return nil, err
	}
	p.played = append(p.played, run)
	if i := slices.IndexFunc(run.Records, func(r *probe.Record) bool { return r.Foreign }); i >= 0 {
		fmt.Fprintf(p.Log, "the requests to %s get no fault: %s\n", run.Records[i].Server, probe.Foreign)
	}
	return run, nil
}

// playOnce makes one run, with a campaign's seed. ends is as in trial.Watcher.
func playOnce(ctx context.Context, launcher *launch.Launcher, campaign result.Campaign, run launch.Run, ends map[string]int) (*trace.Run, error) {
	run.Number, run.Name, run.Timeout = 1, "replay", repeat.DefaultTimeout
	run.Seed, run.Shuffle = campaign.Seed, campaign.Shuffle
	last, played, err := trial.Once(ctx, launcher, run, (&trial.Watcher{Ends: ends}).Watch)
	if err == nil && played == nil {
		err = fmt.Errorf("the tests of %s could not be run: %s", run.Suite.Name, last.Trouble.Cause)
	}
	return played, err
}
