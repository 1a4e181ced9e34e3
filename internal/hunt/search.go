package hunt

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/flakekit/flakekit/internal/fault"
	"github.com/flakekit/flakekit/internal/gotest"
	"github.com/flakekit/flakekit/stress"
)

const (
	// A finding has failed in the same place this many times, each time alone.
	confirmations = 3
	// tries is how often a trial is made before its site is called undecided.
	tries = 3
)

// search judges one package's paths.
type search struct {
	*suite
	strict bool
	part   string // as in order
	// skip says that a path's verdict is no longer needed.
	skip func(*path) bool
}

// ruling is the verdict on a path.
type ruling struct {
	verdict stress.SiteVerdict
	reason  string
	// proof holds the trials that failed, if that is a finding, of so many with a conflict.
	proof  []outcome
	trials int
}

// run gives each path its ruling, as soon as it is known.
func (s *search) run(ctx context.Context, paths []*path, ruled func(*path, ruling)) error {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	// Writes with no rival are seldom guarded, and would break the others' batch.
	var batches [2][]*path
	for _, p := range paths {
		if len(p.rivals) > 0 {
			batches[0] = append(batches[0], p)
		} else if s.strict {
			batches[1] = append(batches[1], p)
		} else {
			ruled(p, ruling{verdict: stress.SiteNoRival, reason: "nobody else writes its object"})
		}
	}
	var wg sync.WaitGroup
	for _, batch := range batches {
		wg.Go(func() {
			err := s.screen(ctx, batch, func(p *path, first outcome) {
				wg.Go(func() {
					if r, err := s.settle(ctx, p, first); err != nil {
						abort(err)
					} else {
						ruled(p, r)
					}
				})
			})
			if err != nil {
				abort(err)
			}
		})
	}
	wg.Wait()
	return context.Cause(ctx)
}

func (s *search) judge(t *trace, target fault.Target) outcome {
	always := func(f gotest.Failure, own bool) bool {
		return s.always(f) && !(own && isConflict(f)) // A site may lose every time.
	}
	o := judge(t, target, always)
	if o.state == failed && o.landed && !isConflict(*o.failure) {
		// The retry worked, and that failure is known to come without us.
		if s.natural(*o.failure).Failures > 0 {
			o.state = coped
		}
	}
	return o
}

func isConflict(f gotest.Failure) bool { return gotest.Cause(f.Message) == gotest.CauseConflict }

// screen forces a conflict on all paths in one run, which settles those that cope.
// Each outcome is passed on as soon as it is known.
func (s *search) screen(ctx context.Context, paths []*path, next func(*path, outcome)) error {
	if len(paths) == 0 {
		return nil
	}
	var targets []fault.Target
	for _, p := range paths {
		targets = append(targets, p.force())
	}
	waiting := slices.Clone(paths)
	enough := func(t *trace) bool {
		waiting = slices.DeleteFunc(waiting, func(p *path) bool {
			o := s.judge(t, p.force())
			if o.state != pending {
				next(p, o)
			}
			return o.state != pending
		})
		return len(waiting) == 0 || s.stalled(t)
	}
	t, err := s.trial(ctx, order{targets: targets}, enough)
	if err == nil {
		rest := *t
		rest.cut, rest.ended = t.cut || !t.ended, true
		enough(&rest)
	}
	return err
}

// alone makes a trial for each target, side by side.
func (s *search) alone(ctx context.Context, targets ...fault.Target) ([]outcome, error) {
	return sideBySide(ctx, len(targets), func(ctx context.Context, i int) (o outcome, _ error) {
		// A natural flake may come before the write, and hide it.
		for try, target := 0, targets[i]; try < tries && o.state <= unreached; try++ {
			if try > 0 && target.After != nil && timedOut(o.trace) {
				break // Holding the rival has used up an earlier wait, and would again.
			}
			t, err := s.trial(ctx, order{targets: []fault.Target{target}, part: s.part}, func(t *trace) bool {
				return s.judge(t, target).state != pending || s.stalled(t)
			})
			if err != nil {
				return o, err
			}
			if o = s.judge(t, target); o.state == pending {
				o.state = unreached
			}
		}
		return o, nil
	})
}

func timedOut(t *trace) bool {
	return slices.ContainsFunc(t.events, func(e gotest.Event) bool {
		return e.Failure != nil && gotest.Cause(e.Failure.Message) == gotest.CauseWait
	})
}

// settle decides in a part of the suite, if the path is far into it, and else in the whole.
func (s *search) settle(ctx context.Context, p *path, forced outcome) (ruling, error) {
	if forced.state == coped || forced.state == refused {
		return withoutFailure(forced), nil
	}
	part, control, err := s.shortcut(ctx, p.in, p.write)
	if err != nil {
		return ruling{}, err
	}
	if part != "" {
		// Writes are numbered from the start of a run, so the path is learnt again.
		for _, again := range findPaths([][]*fault.Record{control.records}, func([]fault.Frame) string { return "" }) {
			if again.key != p.key || len(again.rivals) == 0 && len(p.rivals) > 0 {
				continue
			}
			short := *s
			short.part, short.skip = part, func(*path) bool { return s.skip(p) }
			again.rivals, again.names, again.controls = p.rivals, p.names, p.controls
			// An error that is swallowed may show only in a test outside the part.
			if r, err := short.decide(ctx, again, forced); err != nil || r.verdict != stress.SiteUndecided && r.reason != passesAnyway {
				return r, err
			}
		}
	}
	return s.decide(ctx, p, forced)
}

// decide asks the two questions: does the path cope with a conflict, and can it
// really lose? forced is what the batch showed, where other faults may be to blame.
func (s *search) decide(ctx context.Context, p *path, forced outcome) (ruling, error) {
	ways := p.races()
	if len(p.rivals) == 0 {
		ways = nil
	}
	// A failure with no retry is worth racing at once. Anything else is first tried alone.
	sure := false
	if forced.state != coped && forced.state != refused && (forced.state != failed || forced.landed || ways == nil) {
		outcomes, err := s.alone(ctx, p.force())
		if err != nil {
			return ruling{}, err
		}
		forced, sure = outcomes[0], true
	}
	if forced.state != failed {
		return withoutFailure(forced), nil
	}

	doubt, tested, hurt := "", false, false
	for i, way := range ways {
		if i > 0 && way.After == nil && tested {
			break // The earlier ways have held the test's write too.
		}
		if hurt && way.After != nil {
			continue // Holding the rival for longer would hurt more.
		}
		if s.skip(p) {
			return ruling{verdict: stress.SiteUnguarded}, nil
		}
		outcomes, err := s.alone(ctx, way)
		if err != nil {
			return ruling{}, err
		}
		raced := outcomes[0]
		hurt = raced.state == unreached
		if tested = tested || raced.state == noOverlap; raced.state == coped {
			return sound(raced), nil
		} else if raced.state != failed {
			continue
		}
		// Holding requests can fail a test by itself. A bare conflict must do the same.
		if !sameFailure(forced, raced) && !sure {
			again, err := s.alone(ctx, p.force())
			if err != nil || again[0].state != failed {
				return withoutFailure(again[0]), err
			}
			forced, sure = again[0], true
		}
		doubt = "it fails under a conflict, but not in the same place each time"
		if sameFailure(forced, raced) {
			if r, err := s.confirm(ctx, raced); err != nil || r.verdict != stress.SiteUndecided {
				return r, err
			}
			doubt = "its rival won and it failed, but that could not be repeated"
		}
	}
	if doubt == "" && len(ways) > 0 && !tested {
		doubt = "it fails under a conflict, but the trials that let the rival win didn't get that far"
	}
	if doubt != "" {
		return ruling{verdict: stress.SiteUndecided, reason: doubt}, nil
	}
	return s.unguarded(ctx, p, forced, sure)
}

// unguarded is for a path that failed under a forced conflict and lost no real race.
func (s *search) unguarded(ctx context.Context, p *path, forced outcome, sure bool) (ruling, error) {
	// One more trial, as a natural flake may have been blamed. A batch's failure
	// may be a cascade, so there a pass settles it.
	again, err := s.alone(ctx, p.force())
	switch {
	case err != nil:
		return ruling{}, err
	case again[0].state != failed:
		return withoutFailure(again[0]), nil
	case sure && !sameFailure(forced, again[0]):
		return ruling{verdict: stress.SiteUndecided, reason: "it fails under a conflict, but not in the same place each time"}, nil
	}
	r := ruling{verdict: stress.SiteUnguarded}
	if s.strict {
		if r, err = s.confirm(ctx, again[0]); r.verdict != stress.SiteRacy {
			return r, err
		}
	}
	if r.verdict, r.reason = stress.SiteUnguarded, "it fails under a conflict, but its rival could not be made to overlap"; len(p.rivals) == 0 {
		r.verdict, r.reason = stress.SiteNoRival, "it fails under a conflict, but nobody else writes its object"
	}
	return r, nil
}

// confirm repeats a trial that failed. One pass with the conflict shows that the
// failure didn't follow from it.
func (s *search) confirm(ctx context.Context, first outcome) (ruling, error) {
	r := ruling{verdict: stress.SiteRacy, proof: []outcome{first}, trials: 1}
	for range tries {
		outcomes, err := s.alone(ctx, slices.Repeat([]fault.Target{first.target}, confirmations-len(r.proof))...)
		if err != nil {
			return ruling{}, err
		}
		for _, o := range outcomes {
			if o.state == coped {
				return sound(o), nil
			}
			if o.state == failed {
				r.trials++
			}
			if sameFailure(first, o) {
				r.proof = append(r.proof, o)
			}
		}
		if len(r.proof) == confirmations {
			r.reason = "it fails when its rival wins"
			return r, nil
		}
	}
	return ruling{verdict: stress.SiteUndecided, reason: fmt.Sprintf("its failure under a conflict came only %d times in repeated trials", len(r.proof))}, nil
}

const passesAnyway = "the tests pass when it gets a conflict"

func sound(o outcome) ruling {
	if o.landed {
		return ruling{verdict: stress.SiteSound, reason: "it retries after a conflict"}
	}
	return ruling{verdict: stress.SiteSound, reason: passesAnyway}
}

func withoutFailure(o outcome) ruling {
	r := ruling{verdict: stress.SiteUndecided}
	switch o.state {
	case coped:
		return sound(o)
	case refused:
		r.reason = o.write.Refused
	case masked:
		r.reason = "its test fails without any fault too, or didn't end"
	case noOverlap:
		r.reason = "the server gave no conflict after a competing write"
	default:
		r.reason = fmt.Sprintf("the write wasn't reached in %d trials", tries)
	}
	return r
}
