package stress

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/flakekit/flakekit/internal/gotest"
	"github.com/flakekit/flakekit/internal/machine"
	"github.com/flakekit/flakekit/internal/pace"
	"github.com/flakekit/flakekit/internal/proc"
	"github.com/flakekit/flakekit/internal/sandbox"
)

// lane is one package, or the command, and how far it has got.
type lane struct {
	name   string
	index  int
	runner gotest.Runner
	probed *gotest.Package // set if the fault engine is inside

	next       int    // how many of this shard's runs it has begun
	redo       []*job // spoiled by trouble
	results    int
	spent      time.Duration // on those
	longest    time.Duration // of the runs that ended by themselves
	lost       int
	givenUp    bool
	sharing    sharing
	ports      []int // that it found taken
	portNoise  bool  // it complains of a taken port even when it passes
	trustedLog bool  // a run was put down to such a complaint
}

// sharing is which other runs a lane's run can stand beside it.
type sharing int

const (
	withAny sharing = iota
	withoutFixedPorts
	withNone
)

// scheduler starts jobs and records their results, all from one goroutine.
type scheduler struct {
	Config
	box     *sandbox.Sandbox
	family  *proc.Family
	meter   *machine.Meter
	journal *journal
	lanes   []*lane
	servers bool
	hooked  bool // the fault engine has seen a request
	refused bool // and has had a competing write refused

	governor *pace.Governor
	started  time.Time
	planned  int // of this shard; lowered when it stops early
	stop     stopReason
	running  []*job
	finished chan *job

	ticks   int
	busySum float64
}

func (s *scheduler) run(ctx context.Context) error {
	s.governor = pace.New(s.meter.CPUs(), s.Parallel, s.servers)
	s.planned = share(cmp.Or(s.Runs, maxRuns), s.Shard, s.Shards)
	s.started, s.finished = time.Now(), make(chan *job)
	ticker := time.NewTicker(pace.Tick)
	defer ticker.Stop()

	jobs, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	for {
		if s.Duration > 0 && time.Since(s.started) >= s.Duration {
			s.stopEarly(stopDuration)
		}
		for jobs.Err() == nil && len(s.running) < s.governor.Limit() && s.startNext(jobs) {
		}
		if len(s.running) == 0 {
			break
		}
		select {
		case j := <-s.finished:
			s.running = slices.DeleteFunc(s.running, func(other *job) bool { return other == j })
			if err := s.record(j); err != nil {
				abort(err)
			}
		case <-ticker.C:
			s.observe()
			s.endHopeless(pace.AreControls(ctx))
			s.showProgress()
		}
	}
	s.showProgress()

	err := context.Cause(jobs)
	if ctx.Err() != nil {
		s.stop, err = stopInterrupted, ctx.Err()
	} else if err != nil {
		s.stop = stopError
	}
	return errors.Join(err, s.log(event{Stop: cmp.Or(s.stop, stopDone)}))
}

// stopEarly begins no new run. Every package still finishes the runs that any
// has begun, so that all runs are whole.
func (s *scheduler) stopEarly(reason stopReason) {
	begun := 1
	for _, l := range s.lanes {
		begun = max(begun, l.next)
	}
	if begun < s.planned {
		s.planned, s.stop = begun, reason
	}
}

// startNext starts a job of the lane that is furthest behind, if there is one.
func (s *scheduler) startNext(ctx context.Context) bool {
	var chosen *lane
	behind := s.planned
	for _, l := range s.lanes {
		if !l.givenUp {
			behind = min(behind, l.next)
		}
	}
	for _, l := range s.lanes {
		waiting := len(l.redo) > 0 || l.next < min(s.planned, behind+2)
		if waiting && !l.givenUp && s.mayStart(l) && (chosen == nil || l.next-len(l.redo) < chosen.next-len(chosen.redo)) {
			chosen = l
		}
	}
	if chosen == nil {
		return false
	}
	var j *job
	if len(chosen.redo) > 0 {
		j, chosen.redo = chosen.redo[0], chosen.redo[1:]
	} else {
		j = &job{lane: chosen, run: chosen.next*s.Shards + s.Shard + 1, seed: cmp.Or(s.Seed, 1+rand.Int64N(1<<31-1)), try: 1}
		chosen.next++
	}
	j.sharing, j.began, j.expire = chosen.sharing, time.Now(), make(chan struct{})
	for _, other := range s.running {
		j.company, other.company = true, true
	}
	s.running = append(s.running, j)
	go func() {
		j.execute(ctx, s)
		s.finished <- j
	}()
	return true
}

func (s *scheduler) mayStart(l *lane) bool {
	return !slices.ContainsFunc(s.running, func(j *job) bool {
		return max(l.sharing, j.lane.sharing) == withNone || min(l.sharing, j.lane.sharing) == withoutFixedPorts
	})
}

func (s *scheduler) observe() {
	reading := s.meter.Read()
	s.ticks, s.busySum = s.ticks+1, s.busySum+reading.Busy
	s.governor.Observe(reading, pace.Memory(s.ticks, len(s.running), func(i int) *pace.Gauge { return &s.running[i].gauge }))
}

// stragglerGrace keeps a short suite's runs from being ended for mere noise.
const stragglerGrace = 20 * time.Second

// endHopeless ends the runs that would only sit out one timeout after another, as
// when the manager couldn't get its port.
func (s *scheduler) endHopeless(stragglersToo bool) {
	for _, j := range s.running {
		if j.expired {
			continue
		}
		sofar, usual := j.timeline.SoFar(), j.lane.longest
		// Only trouble with the first failure spoils the whole run.
		sofar.Failures = sofar.Failures[:min(len(sofar.Failures), 1)]
		if trouble, ok := sofar.Trouble(j.company, !j.lane.portNoise); ok && trouble.Cause == gotest.CausePort {
			j.doom = &trouble
		}
		if j.doom != nil || stragglersToo && len(sofar.Failures) > 0 && usual > 0 && time.Since(j.began) > usual*3/2+stragglerGrace {
			j.expired = true
			close(j.expire)
		}
	}
}

func (s *scheduler) log(e event) error {
	e.Shard, e.At, e.Busy = s.Shard, round(time.Since(s.started).Seconds()), round(s.busySum/float64(max(s.ticks, 1)))
	return s.journal.add(e)
}

// note goes into the report, and once into the log.
func (s *scheduler) note(text string) error {
	if notes := s.journal.tally.notes; len(notes) >= maxNotes || slices.Contains(notes, text) {
		return nil
	}
	fmt.Fprintln(s.Log, text)
	return s.log(event{Note: text})
}
