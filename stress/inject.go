package stress

import (
	"context"
	"errors"
	"fmt"

	"github.com/flakekit/flakekit/internal/fault"
	"github.com/flakekit/flakekit/internal/gotest"
	"github.com/flakekit/flakekit/internal/instrument"
	"github.com/flakekit/flakekit/internal/jsonl"
)

// instrumented reports whether the tests are to be built with the fault engine.
func (c Campaign) instrumented() bool { return c.Trace || len(c.Inject) > 0 }

func (c Campaign) checkInject() error {
	if c.instrumented() && c.Exec != "" {
		return errors.New("--inject and --trace need flakekit to build the tests, so they don't go with --exec")
	}
	for _, text := range c.Inject {
		if _, _, err := fault.ParseRule(text, 1); err != nil {
			return fmt.Errorf("--inject: %w", err)
		}
	}
	return nil
}

func (s *scheduler) build(ctx context.Context, builder gotest.Builder, p *gotest.Package) (*lane, error) {
	l := &lane{name: p.ImportPath, index: len(s.lanes)}
	var err error
	if s.instrumented() && instrument.Fits(p) {
		l.probed = p
		l.runner, err = instrument.Build(ctx, builder, p)
	} else {
		l.runner, err = builder.Build(ctx, p)
	}
	return l, err
}

// runProbed runs a binary that has the engine, and notes what its trace shows.
func (j *job) runProbed(ctx context.Context, c Campaign, run gotest.Run, folder string) (gotest.Result, error) {
	path, err := instrument.Arm(&run, j.lane.probed, fault.Plan{Rules: c.Inject, Quiet: !c.Trace, AnyHost: c.UseCluster}, folder)
	if err != nil {
		return gotest.Result{}, err
	}
	result, err := j.lane.runner.Run(ctx, run)
	if err != nil {
		return result, err
	}
	records, err := (&jsonl.Follower[struct {
		Rule    int
		Refused string
	}]{Path: path}).Next()
	j.hooked, j.injected = len(records) > 0, make([]int, len(c.Inject))
	for _, r := range records {
		if r.Refused != "" {
			j.refused = r.Refused
		} else if r.Rule > 0 {
			j.injected[r.Rule-1]++
		}
	}
	return result, err
}

var errNoRequest = errors.New("the hook saw no request to an API server: do the tests use only a fake client, or a client in another process?")
