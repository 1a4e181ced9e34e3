package repeat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"path"
	"time"

	"github.com/flakekit/flakekit/internal/journal"
	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/result"
	"github.com/flakekit/flakekit/internal/run/launch"
)

// lane is one package, or the command, and how far it has got.
type lane struct {
	*launch.Suite
	index int

	next    int // how many of this shard's runs it has begun
	results int
	spent   time.Duration // on those
	overlap overlap
}

// scheduler is the launcher's driver for a campaign.
type scheduler struct {
	// hunts says that the runs are the controls of a hunt, which also has faults for tests that send no request.
	hunts bool

	Config
	launcher *launch.Launcher
	hooks    Hooks
	journal  *journal.Writer
	lanes    []*lane
	laneOf   map[*launch.Suite]*lane
	hooked   bool // the fault engine has seen a request
	refused  bool // and has had a competing write refused

	started time.Time
	planned int // of this shard; lowered when it stops early
	stop    journal.Stop
}

func (s *scheduler) addLane(suite *launch.Suite) {
	l := &lane{Suite: suite, index: len(s.lanes)}
	s.lanes = append(s.lanes, l)
	s.laneOf[suite] = l
}

func (s *scheduler) run(ctx context.Context) error {
	s.planned = journal.Share(cmp.Or(s.Runs, result.MaxRuns), s.Shard, s.Shards)
	err := s.launcher.Drive(ctx, s.Out, s)
	s.showProgress(nil)
	if err == nil {
		err = s.explainFailures(ctx)
	}
	if ctx.Err() != nil {
		s.stop, err = journal.StopInterrupted, ctx.Err()
	} else if err != nil {
		s.stop = journal.StopError
	}
	return errors.Join(err, s.log(journal.Event{Stop: cmp.Or(s.stop, journal.StopDone), Attempts: s.journal.Counts().Attempts}))
}

// stopEarly begins no new run. Every package still finishes the runs that any
// has begun, so that all runs are whole.
func (s *scheduler) stopEarly(reason journal.Stop) {
	begun := 1
	for _, l := range s.lanes {
		begun = max(begun, l.next)
	}
	if begun < s.planned {
		s.planned, s.stop = begun, reason
	}
}

// freshEvery gives one run in so many new servers, from the second on. Those are slow for their first seconds,
// and some flakes live there.
const freshEvery = 10

// Next returns a run of the lane that is furthest behind, if there is one.
func (s *scheduler) Next(mayStart func(*launch.Suite) bool) *launch.Run {
	if s.Duration > 0 && time.Since(s.started) >= s.Duration {
		s.stopEarly(journal.StopDuration)
	}
	behind := s.planned
	for _, l := range s.lanes {
		if !l.GivenUp {
			behind = min(behind, l.next)
		}
	}
	var chosen *lane
	for _, l := range s.lanes {
		if l.next < min(s.planned, behind+2) && mayStart(l.Suite) && (chosen == nil || l.next < chosen.next) {
			chosen = l
		}
	}
	if chosen == nil {
		return nil
	}
	number := chosen.next*s.Shards + s.Shard + 1
	run := s.newRun(chosen, number, cmp.Or(s.Seed, 1+rand.Int64N(1<<31-1)))
	run.Fresh = chosen.next%freshEvery == 1
	chosen.next++
	return run
}

func (s *scheduler) newRun(chosen *lane, number int, seed int64) *launch.Run {
	name := fmt.Sprintf("%04d", number)
	if len(s.lanes) > 1 {
		name += fmt.Sprintf("-%d-%s", chosen.index+1, path.Base(chosen.Name))
	}
	run := &launch.Run{
		Suite: chosen.Suite, Number: number, Name: name, Args: s.Args, Seed: seed,
		Shuffle: s.Shuffle, Timeout: s.Timeout, Plan: probe.Plan{Rules: s.Inject},
	}
	if s.hooks.Adjust != nil {
		s.hooks.Adjust(run)
	}
	return run
}

// Watch shows the progress.
func (s *scheduler) Watch(running []*launch.Attempt) error {
	for _, a := range running {
		if s.hooks.Watch != nil {
			s.hooks.Watch(a)
		}
	}
	s.showProgress(running)
	return nil
}

func (s *scheduler) log(e journal.Event) error {
	e.Shard, e.At, e.Busy = s.Shard, journal.Round(time.Since(s.started).Seconds()), journal.Round(s.launcher.Busy())
	return s.journal.Add(e)
}

// note goes into the report, and once into the log.
func (s *scheduler) note(text string) error {
	if !s.journal.WantsNote(text) {
		return nil
	}
	fmt.Fprintln(s.Log, text)
	return s.log(journal.Event{Note: text})
}
