package hunt

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"

	"github.com/flakekit/flakekit/internal/fault"
	"github.com/flakekit/flakekit/internal/trace"
	"github.com/flakekit/flakekit/internal/trial"
)

// play makes one run of a replay, as far as the tests that have orders.
func (p *player) play(ctx context.Context, orders map[string]fault.Order, echo io.Writer) (*trace.Run, error) {
	campaign := p.Report.Campaign
	d := &oneRun{run: &trial.Run{
		Suite: p.suite, Number: 1, Name: "replay", Args: slices.Concat(p.recipe.Flags, campaign.Args), Seed: campaign.Seed, Shuffle: campaign.Shuffle,
		Timeout: defaultTimeout, Plan: fault.Plan{Orders: orders, Sequence: p.recipe.Sequence}, Echo: echo,
	}}
	// The report tells specs of one name apart by their lines.
	d.watcher.ends = map[string]int{}
	for _, test := range p.Report.Tests {
		if match := namesake.FindStringSubmatch(test.Name); match != nil && test.Package == p.Finding.Package {
			d.watcher.ends[match[1]]++
		}
	}
	if err := p.launcher.Drive(ctx, p.launcher.Scratch(), d); err != nil {
		return nil, err
	}
	if d.result == nil {
		return nil, fmt.Errorf("the tests of %s could not be run: %s", p.suite.Name, d.trouble)
	}
	return d.result, nil
}

var namesake = regexp.MustCompile(`^(.*) \(.*\.go:\d+\)$`)

// oneRun is the launcher's driver for a single run.
type oneRun struct {
	run     *trial.Run // nil once it has started
	watcher watcher
	result  *trace.Run
	trouble string
}

func (d *oneRun) Next(func(*trial.Suite) bool) *trial.Run {
	run := d.run
	d.run = nil
	return run
}

func (d *oneRun) Watch(running []*trial.Attempt) error { return d.watcher.watch(running[0]) }

func (d *oneRun) Finished(a *trial.Attempt) (keep bool, err error) {
	switch {
	case a.Result.Usage != "":
		return false, errors.New(a.Result.Usage)
	case a.Void:
		d.trouble, d.watcher = a.Trouble.Cause, watcher{ends: d.watcher.ends}
		return false, nil
	}
	d.result, err = runOf(a)
	return false, err
}
