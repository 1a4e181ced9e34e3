package stress

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/flakekit/flakekit/internal/gotest"
	"github.com/flakekit/flakekit/internal/instrument"
	"github.com/flakekit/flakekit/internal/outdir"
	"github.com/flakekit/flakekit/internal/pace"
	"github.com/flakekit/flakekit/internal/sandbox"
)

const (
	dumpName = "goroutines.txt"

	// A run is lost after this many spoiled attempts. A package that loses
	// maxLost runs before it has had one result is given up.
	maxTries, maxLost = 3, 2

	// Below this, a port was chosen by a person and not by the system.
	firstEphemeralPort = 32768
)

// job is one attempt at one run of one lane.
type job struct {
	lane    *lane
	run     int
	seed    int64
	try     int
	spoiled int // tries that count towards maxTries

	// The scheduler's.
	began   time.Time
	sharing sharing // its lane's, when it began
	company bool    // another job ran beside it
	expired bool
	doom    *gotest.Trouble // for which it was ended

	timeline gotest.Timeline
	expire   chan struct{}

	// Set by execute.
	gauge    pace.Gauge
	folder   string // below the report folder, with slashes
	result   gotest.Result
	err      error
	hooked   bool
	injected []int // by rule
	refused  string
}

func (j *job) execute(ctx context.Context, s *scheduler) {
	name := fmt.Sprintf("%04d", j.run)
	if len(s.lanes) > 1 {
		name += fmt.Sprintf("-%d-%s", j.lane.index+1, path.Base(j.lane.name))
	}
	if j.try > 1 {
		name += fmt.Sprintf("-try%d", j.try)
	}
	j.folder = path.Join(outdir.Runs, name)
	folder := filepath.Join(s.Out, j.folder)
	room, err := s.box.Enter(folder)
	if j.err = err; err != nil {
		return
	}
	run := gotest.Run{
		Family: s.family, Scratch: room.Scratch, Env: room.Env, Args: s.Args, Seed: j.seed, Shuffle: s.Shuffle,
		CPUs: s.meter.Pinned(), Timeout: s.Timeout, Log: room.Log, Started: j.gauge.Measure, Timeline: &j.timeline, Expire: j.expire,
	}
	if j.lane.probed != nil {
		j.result, err = j.runProbed(ctx, s.Campaign, run, folder)
	} else {
		j.result, err = j.lane.runner.Run(ctx, run)
	}
	if j.err = errors.Join(err, room.Leave()); j.err == nil && j.result.Dump != "" {
		j.err = os.WriteFile(filepath.Join(folder, dumpName), []byte(j.result.Dump), 0o644)
	}
}

// record puts a finished job into the journal, and keeps its folder if the
// report will point to it. An error ends the campaign.
func (s *scheduler) record(j *job) error {
	keep := false
	defer func() {
		if !keep {
			_ = sandbox.Remove(filepath.Join(s.Out, j.folder))
		}
	}()
	l, result, t := j.lane, j.result, s.journal.tally
	if j.err != nil {
		return j.err
	}
	if result.Usage != "" && s.Exec != "" && l.results == 0 {
		return fmt.Errorf("the command can't be run: %s", result.Usage)
	} else if result.Usage != "" && s.Exec == "" {
		return fmt.Errorf("the tests of %s refuse their flags: %s\nAfter --, flags go to the test binary itself, which spells them -test.run=X and -ginkgo.focus=X", l.name, result.Usage)
	}
	s.governor.Finished(result.Wall, result.CPU)
	l.portNoise = l.portNoise || len(result.Failures) == 0 && result.PortBusy != ""
	if l.portNoise && l.trustedLog {
		l.trustedLog = false
		gap := "a failed run of " + l.name + " was put down to a taken port, but passing runs log that too: see its log under harness trouble"
		if err := s.log(event{Gap: gap}); err != nil {
			return err
		}
	}

	a := &attempt{Example: Example{Run: j.run, Seed: j.seed}, Target: l.index, Seconds: round(result.Wall.Seconds()), CPUSeconds: round(result.CPU.Seconds())}
	a.Injected, s.hooked = j.injected, s.hooked || j.hooked
	var notes []string
	trouble, troubled := result.Trouble(j.company, !l.portNoise)
	if j.doom != nil {
		trouble, troubled = *j.doom, true
	}
	if troubled {
		a.Trouble, a.TroubleMessage, a.Void = trouble.Cause, trouble.Message, trouble.Before == 0
		result, l.trustedLog = result.Before(trouble), l.trustedLog || trouble.FromLog
		notes = s.handle(j, trouble, a)
	}
	if !a.Void {
		l.results, l.spent = l.results+1, l.spent+result.Wall
		if !j.expired {
			l.longest = max(l.longest, result.Wall)
		}
		a.cases, a.Failures = result.Cases, result.Failures
	} else {
		// A hunt would take it for what the suite usually does.
		_ = os.Remove(filepath.Join(s.Out, j.folder, instrument.TraceFile))
	}
	if j.refused != "" && !s.refused {
		s.refused, notes = true, append(notes, "some faults could not be injected; for one, "+j.refused)
	}
	if result.Doubt != "" {
		notes = append(notes, l.name+": "+result.Doubt)
	}
	if keep = s.KeepLogs || t.wantsLog(a); keep {
		if a.Log = path.Join(j.folder, outdir.LogName); result.Dump != "" {
			a.Goroutines = path.Join(j.folder, dumpName)
		}
	}
	known := len(t.groups.all)
	err := s.log(event{Attempt: a})
	for _, note := range notes {
		err = errors.Join(err, s.note(note))
	}
	if len(t.groups.all) > known && known < maxNotes {
		fmt.Fprintf(s.Log, "run %d failed in a new way: %s\n", j.run, filepath.Join(s.Out, a.Log))
	}
	if s.MaxFailures > 0 && t.failed >= s.MaxFailures {
		s.stopEarly(stopFailures)
	}
	// Tests that skip at random may run later, but not after this many runs without.
	if err == nil && s.Exec == "" && t.done >= 20 && t.tests == 0 && t.failed == 0 {
		return errNoTests
	}
	return err
}

// handle reacts to harness trouble, and has a spoiled run made again.
func (s *scheduler) handle(j *job, trouble gotest.Trouble, a *attempt) (notes []string) {
	l, counts := j.lane, true
	if trouble.Cause == gotest.CauseControlPlane {
		s.governor.BackOff(len(s.running))
	} else if trouble.Port < firstEphemeralPort || slices.Contains(l.ports, trouble.Port) || j.try > 1 {
		// The collision is our doing and we stop causing it, so it uses up no try.
		counts = false
		if l.sharing == withAny {
			l.sharing = withoutFixedPorts
			notes = append(notes, "runs of "+l.name+" "+trouble.Collision())
		} else if j.sharing != withAny && j.try > 1 {
			l.sharing = withNone
		}
	} else {
		l.ports = append(l.ports, trouble.Port)
	}
	if !a.Void {
		return notes
	}
	again := &job{lane: l, run: j.run, seed: j.seed, try: j.try + 1, spoiled: j.spoiled}
	if counts {
		again.spoiled++
		fmt.Fprintf(s.Log, "run %d of %s doesn't count: %s\n", j.run, l.name, trouble.Cause)
	}
	if a.Lost = again.spoiled >= maxTries; !a.Lost {
		l.redo = append(l.redo, again)
	} else if l.lost++; l.lost >= maxLost && l.results == 0 && !l.givenUp {
		l.givenUp = true
		notes = append(notes, fmt.Sprintf("gave up on %s: %s", l.name, trouble.Cause))
	}
	return notes
}
